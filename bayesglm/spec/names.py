"""Draws under brms's names, in the sections of a summary."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from bayesglm.spec.model import Spec, Unknown, Varying, suffix
from bayesglm.spec.rows import Draws

POPULATION = "Regression Coefficients"


@dataclass(frozen=True, eq=False)
class Section:
    """Draws of shape (draw, variable), with each variable's full and short name."""

    title: str
    labels: list[str]
    names: list[str]
    values: np.ndarray


def distinct(names: Iterable[str]) -> list[str]:
    """Number any repeat, as brms does: `a`, `a__1`."""
    seen: Counter[str] = Counter()
    result = []
    for name in names:
        result.append(f"{name}__{seen[name]}" if seen[name] else name)
        seen[name] += 1
    return result


def level_names(block: Varying) -> list[str]:
    """A name for each level. Those of an interaction are joined by `_`, or `:` if that clashes."""
    names = ["_".join(level) for level in block.levels]
    return names if len(set(names)) == len(names) else distinct(map(":".join, block.levels))


def sections(spec: Spec, draws: Draws) -> list[Section]:
    """Every reported parameter but the varying effects."""
    unknowns = {unknown.name: unknown for unknown in spec.unknowns}
    found = [_population(spec, draws, unknowns)]
    found += [_spreads(spec, block, draws, unknowns) for block in spec.varying]
    for name in ("ar", "ma"):
        if name in draws:
            labels = _numbered(name, draws[name].shape[1])
            found.append(Section("Correlation Structures", labels, labels, draws[name]))
    for unknown in spec.unknowns:
        if unknown.kind == "simplex":
            labels = _numbered(unknown.slots[0].label, unknown.size)
            names = [label.removeprefix("simo_") for label in labels]
            found.append(
                Section("Monotonic Simplex Parameters", labels, names, draws[unknown.name])
            )
    for name in (p.name for p in spec.family.parameters if p.name in unknowns):
        title = "Further Distributional Parameters"
        found.append(Section(title, [name], [name], draws[name][:, None]))
    unique = iter(distinct(label for section in found for label in section.labels))
    return [replace(s, labels=[next(unique) for _ in s.labels]) for s in found if s.labels]


def _numbered(name: str, count: int) -> list[str]:
    return [f"{name}[{k + 1}]" for k in range(count)]


def _population(spec: Spec, draws: Draws, unknowns: dict[str, Unknown]) -> Section:
    size = len(next(iter(draws.values())))
    intercepts, slopes = [], []
    for dpar, predictor in spec.predictors.items():
        b = draws.get("b" + suffix(dpar), np.empty((size, 0)))
        shift = (b @ predictor.means)[:, None]
        label = f"b_{spec.prefix(dpar)}Intercept"
        if dpar == "mu" and "thresholds" in draws:
            thresholds = draws["thresholds"]
            intercepts.append((_numbered(label, thresholds.shape[1]), thresholds + shift))
        elif predictor.centred:
            intercepts.append(([label], draws["Intercept" + suffix(dpar)][:, None] - shift))
        for name in ("b" + suffix(dpar), *(f"bsp_{mo.id}" for mo in predictor.monotonics)):
            if name in unknowns:
                labels = [slot.label for slot in unknowns[name].slots]
                slopes.append((labels, draws[name].reshape(size, -1)))
    labels = [label for names, _ in intercepts + slopes for label in names]
    values = np.hstack([np.empty((size, 0)), *(values for _, values in intercepts + slopes)])
    return Section(POPULATION, labels, distinct(x.partition("_")[2] for x in labels), values)


def _spreads(spec: Spec, block: Varying, draws: Draws, unknowns: dict[str, Unknown]) -> Section:
    labels = [slot.label for slot in unknowns[f"sd_{block.id}"].slots]
    values = draws[f"sd_{block.id}"]
    if block.kind == "latent":
        return Section("Correlation Structures", labels, labels, values)
    if block.kind == "smooth":
        names = [f"sds({labels[0].removeprefix('sds_')})"]
        return Section("Smoothing Spline Hyperparameters", labels, names, values)
    coefs = [spec.prefix(dpar) + name for dpar, name in block.coefs]
    names = [f"sd({coef})" for coef in coefs]
    if block.correlated:
        scale = block.scale(draws)
        sds = values if block.shift is None else np.linalg.norm(scale, axis=-1)
        values = np.hstack([sds, correlations(scale / sds[..., None])])
        later, earlier = np.tril_indices(len(coefs), -1)
        pairs = [(coefs[a], coefs[b]) for a, b in zip(earlier, later, strict=True)]
        labels += [f"cor_{block.name}__{a}__{b}" for a, b in pairs]
        names += [f"cor({a},{b})" for a, b in pairs]
    title = f"Multilevel Hyperparameters: ~{block.name} (Number of levels: {len(block.levels)})"
    return Section(title, labels, names, values)


def correlations(root: np.ndarray) -> np.ndarray:
    """The entries below the diagonal of each draw's root root', in brms's order."""
    later, earlier = np.tril_indices(root.shape[1], -1)
    return np.sum(root[:, later] * root[:, earlier], axis=-1)


def effect_columns(spec: Spec, draws: Draws) -> Iterator[tuple[list[str], np.ndarray]]:
    """The varying effects' names, and their draws of shape (draw, level)."""
    for block in spec.varying:
        levels = [re.sub(r"\s", ".", level) for level in level_names(block)]
        for m, (dpar, name) in enumerate(block.coefs):
            prefix = spec.prefix(dpar)
            if block.kind == "group":
                stem = f"r_{block.name}" + (f"__{prefix[:-1]}" if prefix else "")
                labels = [f"{stem}[{level},{name}]" for level in levels]
            else:
                labels = _numbered(
                    "err" if block.kind == "latent" else f"s_{prefix}{name}", len(levels)
                )
            yield labels, draws[f"r_{block.id}"][:, :, m]
