"""What default priors are measured against: the response, on the scale of each parameter."""

from typing import Any

import numpy as np

from bayesglm.families.family import Parameter
from bayesglm.priors.density import Density, read
from bayesglm.priors.prior import Slot
from bayesglm.priors.scales import Scale, brms_scale, main_scale, spread, typical
from bayesglm.spec import Design, Spec, suffix

# The weak priors' scales, in units of a large change in the linear predictor.
_SLOPE_WIDTH = 4.0
_WIDTH = 2.5


def _student(location: float, scale: float) -> Density:
    return Density("student_t", (3.0, float(location), float(scale)))


class Defaults:
    """One set of default priors, `weak` or brms's, for one model and its rows."""

    def __init__(self, spec: Spec, design: Design, weak: bool) -> None:
        self.spec, self.design, self.weak, self.family = spec, design, weak, spec.family
        y, known = typical(self.family, design.columns)
        if spec.link_name == "identity" and "offset" in design:
            y = y - design["offset"][known]
        self.y_sd = float(np.hypot(spread(y), np.mean(design.columns.get("se", 0.0))))
        self.scales = {dpar: self._scale(dpar) for dpar in spec.predictors}

    def slot(self, dpar: str, label: str, class_: str, density: Density, **more: Any) -> Slot:
        parameter = self.family.parameter(dpar)
        title = None if dpar == "mu" else parameter.title
        more["at_means"] = class_ == "Intercept"
        return Slot(label, class_, density, dpar=title, is_main=parameter.is_main, **more)

    def mean_offset(self, dpar: str) -> float:
        return float(np.mean(self.design.columns.get("offset" + suffix(dpar), 0.0)))

    def smallest_response(self) -> float:
        """A censored value that starts at 0 counts as its upper end, if it has one."""
        y = self.design["y"]
        y = np.where(y > 0, y, self.design.columns.get("y2", 0.0))
        return float(y[y > 0].min()) if y.any() else 1.0

    def typical_value(self, parameter: Parameter) -> float:
        if parameter.below_response:
            return self.smallest_response() / 2
        return parameter.start * (self.y_sd if parameter.in_response_units else 1)

    def intercept(self, parameter: Parameter) -> Density:
        scale = self.scales[parameter.name]
        has_units = parameter.is_main or parameter.in_response_units or parameter.below_response
        if self.weak and has_units:
            return _student(scale.location, _WIDTH * scale.unit)
        if parameter.is_main:
            return _student(*self._brms(self.spec.link_name, self.mean_offset(parameter.name)))
        if parameter.name == "sigma":
            return _student(0, self._brms("log")[1])
        return read(parameter.brms_intercept)

    def threshold(self) -> Density:
        return _student(self.mean_offset("mu") if self.weak else 0, _WIDTH)

    def slope(self, centre: float, unit: float) -> Density:
        return Density("normal", (centre, _SLOPE_WIDTH * unit)) if self.weak else Density()

    def sd(self, unit: float) -> Density:
        return _student(0, _WIDTH * unit if self.weak else self._brms(self.spec.link_name)[1])

    def unmodelled(self, parameter: Parameter) -> Density:
        """The prior of a family parameter that has no formula."""
        if self.weak:
            return read(parameter.weak.format(scale=repr(_WIDTH * self.y_sd)))
        return read(parameter.brms.format(scale=self._brms("identity")[1]))

    def _brms(self, link: str, offset: float = 0.0) -> tuple[float, float]:
        return brms_scale(self.family, link, self.design["y"], offset)

    def _scale(self, dpar: str) -> Scale:
        parameter, link = self.family.parameter(dpar), self.spec.link(dpar)
        if not parameter.is_main:
            value = np.array(self.typical_value(parameter))
            start = float(link.apply(value)) - self.mean_offset(dpar)
            return Scale(start, start, 1.0)
        offset = self.design.columns.get("offset" + suffix(dpar), np.zeros(len(self.design)))
        scale = main_scale(self.family, link, self.design.columns, offset)
        if "se" in self.design and link.name == "identity":
            return scale._replace(unit=self.y_sd)
        return scale
