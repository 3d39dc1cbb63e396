"""A model's parameters, each with its default prior in both sets."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bayesglm.families.family import Parameter
from bayesglm.priors.density import Density, read
from bayesglm.priors.prior import Prior, Slot, resolve
from bayesglm.priors.scales import Scale, brms_scale, column_scales, main_scale, spread, typical
from bayesglm.spec import Design, Predictor, Spec, Unknown, Varying, suffix
from bayesglm.terms.identified import find_problems

# Weak priors, in units of a large change in the linear predictor.
_SLOPE_WIDTH = 4.0
_WIDTH = 2.5
_POSITIVE = (0.0, np.inf)
_STATIONARY = (-1.0, 1.0)
_FLAT = Density()


def with_unknowns(
    spec: Spec, design: Design, priors: Sequence[Prior], defaults: str
) -> tuple[Spec, list[Exception]]:
    """Add the parameters and their priors, and find what would leave the posterior undefined."""
    maker = _Maker(spec, design, defaults == "weak")
    unknowns = list(maker.unknowns(stated_ar=any(prior.class_ == "ar" for prior in priors)))
    slots = iter(resolve([slot for unknown in unknowns for slot in unknown.slots], priors))
    spec = replace(
        spec,
        unknowns=tuple(replace(u, slots=tuple(next(slots) for _ in u.slots)) for u in unknowns),
        predictors={d: replace(p, unit=maker.scales[d].unit) for d, p in spec.predictors.items()},
    )
    return spec, list(find_problems(spec, design, maker.aliased))


def _student(location: float, scale: float) -> Density:
    return Density("student_t", (3.0, float(location), float(scale)))


class _Maker:
    def __init__(self, spec: Spec, design: Design, weak: bool) -> None:
        self.spec, self.design, self.weak, self.family = spec, design, weak, spec.family
        y, known = typical(self.family, design.columns)
        if spec.link_name == "identity" and "offset" in design:
            y = y - design["offset"][known]
        self.y_sd = float(np.hypot(spread(y), np.mean(design.columns.get("se", 0.0))))
        self.scales = {dpar: self.scale(dpar) for dpar in spec.predictors}
        self.aliased: dict[str, dict[int, list[int]]] = {}

    def offset(self, dpar: str) -> np.ndarray:
        return self.design.columns.get("offset" + suffix(dpar), np.zeros(len(self.design)))

    def brms(self, link: str, offset: float = 0.0) -> tuple[float, float]:
        return brms_scale(self.family, link, self.design["y"], offset)

    def typical_value(self, parameter: Parameter) -> float:
        if parameter.below_response:
            return float(self.design["y"].min()) / 2
        return parameter.start * (self.y_sd if parameter.in_response_units else 1)

    def scale(self, dpar: str) -> Scale:
        parameter, link = self.family.parameter(dpar), self.spec.link(dpar)
        if parameter.is_main:
            scale = main_scale(self.family, link, self.design.columns, self.offset(dpar))
            return (
                scale._replace(unit=self.y_sd)
                if "se" in self.design and link.name == "identity"
                else scale
            )
        start = float(
            link.apply(np.array(self.typical_value(parameter))) - self.offset(dpar).mean()
        )
        return Scale(start, start, 1.0)

    def slot(
        self, dpar: str, label: str, class_: str, weak: Density, brms: Density, **more: Any
    ) -> Slot:
        parameter = self.family.parameter(dpar)
        title = None if dpar == "mu" else parameter.title
        density = weak if self.weak else brms
        return Slot(label, class_, density, dpar=title, is_main=parameter.is_main, **more)

    def unknowns(self, stated_ar: bool) -> Iterator[Unknown]:
        for predictor in self.spec.predictors.values():
            if self.family.thresholds:
                yield self.thresholds()
            elif predictor.centred:
                yield self.intercept(predictor.dpar)
            if predictor.names:
                yield self.coefficients(predictor)
            yield from self.monotonics(predictor)
        for block in self.spec.varying:
            yield from self.spreads(block)
        yield from self.autocorrelations(stated_ar)
        for parameter in self.family.parameters:
            if parameter.name not in {**self.spec.predictors, **self.spec.fixed}:
                yield self.family_parameter(parameter)

    def intercept(self, dpar: str) -> Unknown:
        parameter, scale = self.family.parameter(dpar), self.scales[dpar]
        weak = _student(scale.location, _WIDTH * scale.unit)
        if parameter.is_main:
            brms = (
                _FLAT
                if self.weak
                else _student(*self.brms(self.spec.link_name, self.offset(dpar).mean()))
            )
        else:
            brms = read(parameter.brms_intercept)
            if parameter.name == "sigma":
                brms = _student(0, self.brms("log")[1])
            if not (parameter.in_response_units or parameter.below_response):
                weak = brms
        label = "Intercept" + ("" if dpar == "mu" else "_" + parameter.title)
        slot = self.slot(dpar, label, "Intercept", weak, brms, start=scale.start, unit=scale.unit)
        about = f"intercept of {parameter.title}, at the predictors' means"
        return Unknown("Intercept" + suffix(dpar), "real", about, (slot,), 1, is_location=True)

    def thresholds(self) -> Unknown:
        counts = (
            np.bincount(self.design["y"].astype(int), minlength=len(self.spec.levels) + 1)[1:] + 0.5
        )
        reach = counts[::-1].cumsum()[::-1]
        shares = (
            counts.cumsum() / reach[0] if self.family.thresholds == "ordered" else counts / reach
        )
        shift = float(self.offset("mu").mean())
        starts = self.spec.link("mu").apply(shares[:-1]) + shift
        priors = _student(shift, _WIDTH), _student(0, _WIDTH)
        slots = tuple(
            self.slot(
                "mu", f"Intercept[{k}]", "Intercept", *priors, coef=str(k), start=float(start)
            )
            for k, start in enumerate(starts, 1)
        )
        assert self.family.thresholds
        about = "thresholds between categories, at the predictors' means"
        return Unknown(
            "thresholds", self.family.thresholds, about, slots, len(slots), is_location=True
        )

    def coefficients(self, predictor: Predictor) -> Unknown:
        dpar, scale = predictor.dpar, self.scales[predictor.dpar]
        columns = column_scales(self.design["X" + suffix(dpar)], predictor.means)
        self.aliased[dpar] = columns.aliased
        # With no intercept in any form, the slopes must also reach the response's level.
        levelled = predictor.centred or columns.constant.any()
        units = (scale.unit if levelled else np.hypot(scale.unit, scale.location)) / columns.spread
        slots = []
        for k, name in enumerate(predictor.names):
            stem = "bs" if k >= len(predictor.names) - predictor.smooth_columns else "b"
            centre, start = (
                float(columns.constant[k] * x) + 0.0 for x in (scale.location, scale.start)
            )
            weak = Density("normal", (centre, float(_SLOPE_WIDTH * units[k])))
            label = f"{stem}_{self.spec.prefix(dpar)}{name}"
            slots.append(
                self.slot(
                    dpar, label, "b", weak, _FLAT, coef=name, start=start, unit=float(units[k])
                )
            )
        about = f"coefficients of {self.family.parameter(dpar).title}"
        return Unknown(
            "b" + suffix(dpar), "vector", about, tuple(slots), len(slots), is_location=True
        )

    def monotonics(self, predictor: Predictor) -> Iterator[Unknown]:
        dpar = predictor.dpar
        for term in predictor.monotonics:
            name, unit = self.spec.prefix(dpar) + term.name, 2 * self.scales[dpar].unit / term.steps
            weak, even = Density("normal", (0.0, _SLOPE_WIDTH * unit)), Density("dirichlet", (1.0,))
            size = self.slot(dpar, f"bsp_{name}", "b", weak, _FLAT, coef=term.name, unit=unit)
            shares = self.slot(dpar, f"simo_{name}1", "simo", even, even, coef=f"{term.name}1")
            yield Unknown(
                f"bsp_{term.id}", "real", f"mean step of {name}", (size,), 1, is_location=True
            )
            yield Unknown(
                f"simo_{term.id}", "simplex", f"shares of {name}'s steps", (shares,), term.steps
            )

    def spreads(self, block: Varying) -> Iterator[Unknown]:
        columns = self.design[f"Z_{block.id}"]
        brms = _FLAT if self.weak else _student(0, self.brms(self.spec.link_name)[1])
        slots = []
        for dpar in block.dpars:
            own = [m for m, coef in enumerate(block.coefs) if coef.dpar == dpar]
            if block.kind == "smooth":
                sizes = np.array([np.sqrt(np.square(columns).sum() / columns.any(axis=1).sum())])
            else:
                sizes = column_scales(columns[:, own], np.zeros(len(own))).spread
            if block.root is not None:
                sizes = sizes * np.linalg.norm(block.root) / np.sqrt(len(block.root))
            for m, unit in zip(own, (self.scales[dpar].unit / sizes).tolist(), strict=True):
                name = block.coefs[m].name
                full = self.spec.prefix(dpar) + name
                label, class_, coef, group = {
                    "group": (f"sd_{block.name}__{full}", "sd", name, block.name),
                    "smooth": (f"sds_{full}", "sds", block.name, None),
                    "latent": ("sderr", "sderr", None, None),
                }[block.kind]
                place = {
                    "coef": coef,
                    "group": group,
                    "limits": _POSITIVE,
                    "start": unit / 2,
                    "unit": unit,
                }
                slots.append(
                    self.slot(dpar, label, class_, _student(0, _WIDTH * unit), brms, **place)
                )
        size, about = len(slots), f"spread of the effects of {block.name}"
        yield Unknown(f"sd_{block.id}", "vector", about, tuple(slots), size, variance_power=2)
        if block.correlated:
            slot = Slot(f"cor_{block.name}", "cor", Density("lkj", (1.0,)), group=block.name)
            about = f"Cholesky factor of their correlations within {block.name}"
            yield Unknown(f"L_{block.id}", "correlation", about, (slot,), size)

    def autocorrelations(self, stated_ar: bool) -> Iterator[Unknown]:
        structure = self.spec.autocorrelation
        latent = any(block.kind == "latent" for block in self.spec.varying)
        orders = {"ar": structure.p, "ma": structure.q} if structure else {"ar": int(latent)}
        limits = _STATIONARY if not structure or structure.cov else (-np.inf, np.inf)
        for class_, order in orders.items():
            name, about, density = class_, f"{class_.upper()} coefficients", _FLAT
            if self.weak and order > 1 and (class_ == "ma" or stated_ar):
                density = Density("normal", (0.0, 1.0))
            elif self.weak:
                density = Density("uniform", _STATIONARY, *_STATIONARY)
                if order > 1:  # Partial autocorrelations within (-1, 1) keep the series stationary.
                    name, about = "pacf", "partial autocorrelations"
            slots = tuple(
                Slot(f"{name}[{k}]", name, density, limits=limits, start=0.1, unit=0.5)
                for k in range(1, order + 1)
            )
            if slots:
                yield Unknown(name, "vector", about, slots, order)

    def family_parameter(self, parameter: Parameter) -> Unknown:
        name, support = parameter.name, parameter.support
        limits, start = (support.lower, support.upper), self.typical_value(parameter)
        if parameter.below_response:
            limits = (support.lower, float(self.design["y"].min()))
            density = Density("uniform", limits)
        elif self.weak:
            density = read(parameter.weak.format(scale=repr(_WIDTH * self.y_sd)))
        else:
            density = read(parameter.brms.format(scale=self.brms("identity")[1]))
        slot = Slot(name, name, density, limits=limits, start=start, unit=max(abs(start), 1e-300))
        return Unknown(
            name, "real", parameter.about, (slot,), 1, variance_power=parameter.variance_power
        )
