"""What an autocorrelation term adds to each chunk of rows."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from bayesglm.families.family import Values
from bayesglm.predict.averaging import Spread
from bayesglm.predict.chunk import Chunk
from bayesglm.predict.process import Observation, Process, Walk
from bayesglm.spec import Autocorrelation, Design, Posterior, Spec, Varying

# The ways to treat a series that use what was observed in it.
INFORMED = ("one_step", "forecast", "conditional")
_LATENT = Autocorrelation(1, 0, cov=True)


def latent_block(spec: Spec) -> Varying | None:
    return next((block for block in spec.varying if block.kind == "latent"), None)


def has_series(spec: Spec) -> bool:
    return bool(spec.autocorrelation or latent_block(spec))


def likelihood_mode(spec: Spec) -> str:
    """The treatment of a series that gives each row's term in the likelihood."""
    return "conditional" if latent_block(spec) else "one_step"


def time_order(design: Design) -> np.ndarray:
    return np.lexsort((design["step"], design["series"]))


def times(design: Design) -> pd.MultiIndex:
    return pd.MultiIndex.from_arrays([design["series"], design["step"]])


def last_steps(fitted: Design, series: np.ndarray) -> np.ndarray:
    """The last fitted step of each of `series`, or NaN for a new one."""
    return pd.Series(fitted["step"]).groupby(fitted["series"]).max().reindex(series).to_numpy()


def informed_rows(fitted: Design, design: Design, autocor: str | None) -> np.ndarray:
    """Which rows are predicted from their series' past. By default, those after its end."""
    if autocor is None and "series" in design:
        return design["step"] > last_steps(fitted, design["series"])
    return np.full(len(design), autocor in INFORMED)


def observations(chunks: Iterator[Chunk]) -> Iterator[Observation]:
    """The process at observed rows, from chunks that are in time order."""
    for chunk in chunks:
        design = chunk.design
        if block := latent_block(chunk.spec):
            found = chunk.draws[f"r_{block.id}"][:, design[f"level_{block.id}"], 0]
        else:
            found = design["y"] - chunk.values()["mu"]
        if _structure(chunk.spec).cov:
            found = found / np.where((unit := _unit(chunk)) > 0, unit, 1.0)
        yield from zip(design["series"].tolist(), design["step"].tolist(), found.T, strict=True)


def follower(
    posterior: Posterior,
    history: Iterator[Observation],
    informed: np.ndarray,
    inclusive: bool,
    rng: np.random.Generator | None,
) -> Callable[[Chunk], Chunk]:
    """A function that takes chunks in time order, and adds the process's mean or a drawn path."""
    process = Process(_structure(posterior.spec), posterior.draws)
    walk, standardised = Walk(process, history, inclusive), process.structure.cov

    def follow(chunk: Chunk) -> Chunk:
        design, unit = chunk.design, np.broadcast_to(_unit(chunk), chunk.shape)
        noise = _noise(chunk, rng)
        value, sd = np.empty((2, *chunk.shape[::-1]))
        for k, place in enumerate(zip(design["series"], design["step"], strict=True)):
            scale = 1.0 if standardised else unit[:, k]
            state = walk.visit(*place, informed[chunk.rows[k]], scale, partial(noise, k))
            value[k], sd[k] = state.value, 0.0 if rng else np.sqrt(state.variance)
        factor = unit if standardised else 1.0
        return _with_process(chunk, factor * value.T, None if rng else factor * sd.T)

    return follow


def settler(posterior: Posterior) -> Callable[[Chunk], Chunk]:
    """A function that gives each row the process's long-run spread, apart from other rows."""
    process = Process(_structure(posterior.spec), posterior.draws)
    settled = process.settled_sd(int(posterior.design["step"].max()) + 1)[:, None]
    return lambda chunk: _with_process(chunk, np.zeros((1, 1)), _unit(chunk) * settled)


def _with_process(chunk: Chunk, value: np.ndarray, sd: np.ndarray | None) -> Chunk:
    """`sd` is what is still unknown of the process, or None where it has been drawn."""
    if chunk.spec.autocorrelation:
        return replace(chunk, shift=value, scale=np.zeros((1, 1)) if sd is None else sd)
    spread = chunk.spread if sd is None else chunk.spread + Spread({("mu", "mu"): sd**2})
    return replace(chunk, etas={**chunk.etas, "mu": chunk.etas["mu"] + value}, spread=spread)


def _structure(spec: Spec) -> Autocorrelation:
    return spec.autocorrelation or _LATENT


def _unit(chunk: Chunk) -> np.ndarray:
    """The scale of the innovations."""
    block = latent_block(chunk.spec)
    return chunk.draws[f"sd_{block.id}"] if block else chunk.values()["sigma"]


def _noise(chunk: Chunk, rng: np.random.Generator | None) -> Callable[[int], np.ndarray | float]:
    """Standard innovations for a row of the chunk, or zero where only the mean is wanted."""
    size = chunk.shape[0]
    if rng is None:
        return lambda _: 0.0
    if chunk.spec.family.is_normal or not chunk.spec.autocorrelation:
        return lambda _: rng.standard_normal(size)
    values = {name: np.broadcast_to(x, chunk.shape) for name, x in chunk.values().items()}
    standard = {"mu": np.array(0.0), "sigma": np.array(1.0)}

    def draw(k: int) -> np.ndarray:
        own = Values({name: x[:, k] for name, x in values.items()} | standard)
        return chunk.spec.family.law(own).sample(rng, (size,))

    return draw
