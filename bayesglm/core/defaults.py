"""What default priors are measured against: the response, and the columns of each formula."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from string import digits
from typing import Any, NamedTuple

import numpy as np

from bayesglm.core import Design, Spec, suffix
from bayesglm.families.family import FamilyParameter
from bayesglm.families.links import identity
from bayesglm.families.support import REAL
from bayesglm.priors.columns import ColumnScales, column_scales
from bayesglm.priors.density import Density, read
from bayesglm.priors.nonlinear import stated_scale
from bayesglm.priors.prior import Prior, PriorTarget
from bayesglm.priors.robust import Bulk
from bayesglm.priors.scales import Scale, any_direction, brms_scale, main_scale, response_sd, spread
from bayesglm.priors.steepness import Steepness, steepness

# The weak priors' scales, in units of a large change in the linear predictor.
_SLOPE_WIDTH = 4.0
_WIDTH = 2.5
# A t prior with a scale of k times an estimate moves it by 4 / ((3 k^2 + 1) z) sds, where z is its
# Wald statistic. With k = 3, that is under 0.06 sd for any estimate that is well known.
_ROOM = 3.0


class Widening(NamedTuple):
    """By how much a formula's priors are widened: those of its effects, and of its intercept."""

    effects: float = 1.0
    intercept: float = 1.0


def _student(location: float, scale: float) -> Density:
    return Density("student_t", (3.0, float(location), float(scale)))


class Defaults:
    """One set of default priors, `weak` or brms's, for one model and its rows."""

    def __init__(self, spec: Spec, design: Design, weak: bool, stated: Sequence[Prior]) -> None:
        self.spec, self.weak, self.family, self.stated = spec, weak, spec.family, stated
        self.all_rows, self.design = design, design.without_zero_weights()
        if "weights" in design and not design["weights"].any():
            self.design = Design(design.index, {**design.columns, "weights": np.ones(len(design))})
        self.weights = self.design.columns.get("weights")
        offset = self._offset("mu") * (spec.link_name == "identity")
        se = np.average(self.design["se"], weights=self.weights) if "se" in design else 0.0
        observed = float(np.hypot(response_sd(self.family, self.design.columns, offset), se))
        # Censoring can hide all of the spread but what the model itself fixes.
        self.is_censored = bool(self.design.known.censored.any())
        self.y_sd = max(observed, _fixed_sigma(spec, stated) if self.is_censored else 0.0)
        self.scales = {dpar: self._scale(dpar) for dpar in spec.predictors}

    def target(
        self, dpar: str, label: str, class_: str, density: Density, **more: Any
    ) -> PriorTarget:
        parameter = self.family.parameter(dpar)
        title = None if dpar == "mu" else parameter.title
        more["at_means"] = class_ == "Intercept"
        if parameter.role == "nlpar":
            return PriorTarget(label, class_, density, nlpar=title, **more)
        return PriorTarget(label, class_, density, dpar=title, is_main=parameter.is_main, **more)

    def is_stated(self, class_: str) -> bool:
        """Whether the user gave any prior of this class."""
        return any(prior.class_ == class_ for prior in self.stated)

    def mean_offset(self, dpar: str) -> float:
        if not self.weak:
            return float(np.mean(self.all_rows.columns.get("offset" + suffix(dpar), 0.0)))
        return float(np.average(self._offset(dpar), weights=self.weights))

    def smallest_response(self) -> float:
        """A censored value that starts at 0 counts as its upper end, if it has one."""
        y, high = self.design["y"], self.design.known.high
        y = np.where((y > 0) | np.isinf(high), y, high)
        return float(y[y > 0].min()) if y.any() else 1.0

    def typical_value(self, parameter: FamilyParameter) -> float:
        if parameter.below_response:
            return self.smallest_response() / 2
        if parameter.typical:
            return parameter.typical(self.design.columns)
        return parameter.start * (self.y_sd if parameter.in_response_units else 1)

    def intercept(self, parameter: FamilyParameter) -> Density:
        scale, widening = self.scales[parameter.name], self._widenings[parameter.name].intercept
        has_units = parameter.is_main or parameter.in_response_units or parameter.below_response
        link = self.spec.link(parameter.name)
        if self.family.is_circular and parameter.is_main and (self.weak or link is not identity):
            return any_direction(link, scale.location)
        if link is identity and not (parameter.is_main or parameter.support is REAL):
            return self.unmodelled(parameter)
        if self.weak and (has_units or parameter.typical):
            return _student(scale.location, _WIDTH * scale.unit * widening)
        if widening > 2:  # The family's own prior would then be far too narrow.
            return _student(scale.location, _WIDTH * widening)
        if parameter.is_main:
            return _student(*self._brms(self.spec.link_name, self.mean_offset(parameter.name)))
        if parameter.name.rstrip(digits) == "sigma":
            return _student(0, self._brms("log")[1])
        return read(parameter.brms_intercept)

    def threshold(self, dpar: str) -> Density:
        location = self.mean_offset(dpar) if self.weak else 0
        return _student(location, _WIDTH * self._widenings[dpar].intercept)

    def slope(self, dpar: str, centre: float, unit: float) -> Density:
        width = _SLOPE_WIDTH * self._widenings[dpar].effects
        return _student(centre, width * unit) if self.weak else Density()

    def sd(self, dpar: str, unit: float) -> Density:
        if self.weak:
            return _student(0, _WIDTH * unit * self._widenings[dpar].effects)
        return _student(0, self._brms(self.spec.link_name)[1])

    def unmodelled(self, parameter: FamilyParameter) -> Density:
        """The prior of a family parameter that has no formula."""
        if parameter.below_response:
            return Density("uniform", (parameter.support.lower, self.smallest_response()))
        text = parameter.weak if self.weak else parameter.brms
        scale = _WIDTH * self.y_sd if self.weak else self._brms("identity")[1]
        log_typical = np.log(self.typical_value(parameter)) if parameter.typical else 0.0
        return read(text.format(scale=repr(scale), log_typical=repr(float(log_typical))))

    @cached_property
    def columns(self) -> dict[str, ColumnScales]:
        """How each formula's population-level columns vary."""
        predictors = self.spec.predictors.items()
        return {d: self._column_scales("X" + suffix(d), p.means) for d, p in predictors if p.names}

    def _column_scales(self, name: str, means: np.ndarray) -> ColumnScales:
        """From the rows that have weight. A level that only others hold is left to its prior."""
        scales = column_scales(self.design[name], means, self.weights)
        if not scales.aliased or len(self.design) == len(self.all_rows):
            return scales
        whole = column_scales(self.all_rows[name], means)
        lost = np.isin(np.arange(len(means)), list(scales.aliased))
        return whole._replace(spread=np.where(lost, whole.spread, scales.spread))

    @cached_property
    def bulks(self) -> dict[str, Bulk]:
        """The bulk of each formula's population-level columns."""
        return {
            dpar: Bulk.of(self.design["X" + suffix(dpar)], self.weights)
            for dpar, predictor in self.spec.predictors.items()
            if predictor.names
        }

    @cached_property
    def _widenings(self) -> dict[str, Widening]:
        if not self.weak:
            return dict.fromkeys(self.spec.predictors, Widening())
        steep = {dpar: self._steepness(dpar) for dpar in self.spec.predictors}
        # Each category's log odds are against the first, so one steep boundary can show in all.
        main = [dpar for dpar in steep if self.family.parameter(dpar).is_main]
        steep |= dict.fromkeys(main, Steepness(*np.max([steep[dpar] for dpar in main], axis=0)))
        found = {}
        for dpar, (slope, level) in steep.items():
            effects = max(1.0, _ROOM * slope / _SLOPE_WIDTH)
            # A rare outcome has a far intercept that is well known, and needs no more room.
            at_medians = max(effects, min(_ROOM * level / _WIDTH, effects**2))
            found[dpar] = Widening(effects, float(np.hypot(at_medians, effects * self._lean(dpar))))
        return found

    def _steepness(self, dpar: str) -> Steepness:
        design, terms = self.design, (term for term in self.spec.terms if dpar in term.dpars)
        if self.family.parameter(dpar).role == "nlpar":
            # A sharp prior on its mean says nothing of how far groups lie from that.
            scale = self.scales[dpar]
            return Steepness(np.hypot(1, scale.start / scale.unit) * _SLOPE_WIDTH / _ROOM, 0.0)
        if self.family.parameter(dpar).role == "latent":
            return Steepness()
        if self.family.components or (self.spec.link(dpar).has_units and not self.is_censored):
            return Steepness()
        if not (columns := [trend for term in terms for trend in term.trends(design)]):
            return Steepness()
        parameter = self.family.parameter(dpar)
        return steepness(self.family, parameter, design.columns, np.column_stack(columns))

    def _lean(self, dpar: str) -> float:
        """How many robust sds the predictors' means lie from the bulk of the rows.

        The response says what the linear predictor is in the bulk, but the intercept is at the
        means. Least squares passes through the means, so there the distance does not matter.
        """
        is_least_squares = self.family.is_normal and self.spec.link(dpar).name == "identity"
        if dpar not in self.bulks or (is_least_squares and not self.is_censored):
            return 0.0
        bulk = self.bulks[dpar]
        return float(np.linalg.norm(np.maximum(np.abs(bulk.standardised(bulk.mean)) - 0.5, 0)))

    def _offset(self, dpar: str) -> np.ndarray:
        return self.design.columns.get("offset" + suffix(dpar), np.zeros(len(self.design)))

    def _brms(self, link: str, offset: float = 0.0) -> tuple[float, float]:
        y = self.all_rows["y"]
        if "missing" in self.all_rows:  # In brms, a median over missing values is missing too.
            y = np.where(self.all_rows["missing"], np.nan, y)
        return brms_scale(self.family.owner("mu1"), link, y, offset)

    def _scale(self, dpar: str) -> Scale:
        parameter, link = self.family.parameter(dpar), self.spec.link(dpar)
        if parameter.role == "nlpar":
            return stated_scale(self.stated, parameter.title)
        if parameter.role == "latent":
            observed = self.all_rows[f"observed_{dpar}"]
            return Scale(float(observed.mean()), float(observed.mean()), spread(observed, None))
        if not parameter.is_main:
            value = np.array(self.typical_value(parameter))
            start = float(link.apply(value)) - self.mean_offset(dpar)
            is_sized = link.has_units and parameter.support.lower >= 0
            return Scale(start, start, float(value) if is_sized else 1.0)
        scale = main_scale(self.family.owner(dpar), link, self.design.columns, self._offset(dpar))
        has_sigma = any(other.in_response_units for other in self.family.parameters)
        if has_sigma and link.name == "identity":
            return scale._replace(unit=max(scale.unit, self.y_sd))
        return scale


def _fixed_sigma(spec: Spec, stated: Sequence[Prior]) -> float:
    """The value that the formula or a prior fixes sigma at, or else 0."""
    for prior in stated:
        if prior.class_ == "sigma" and (density := read(prior.text)).is_constant:
            return (abs(density.args[0]) or 1.0) ** (1 / replace(density, on=prior.on).power)
    return spec.fixed.get("sigma", 0.0)
