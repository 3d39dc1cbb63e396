"""The records that describe a family and its parameters."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Literal

import numpy as np

from bayesglm.families.laws import Law
from bayesglm.families.links import SCALE_LINKS, Link, identity, log, logit
from bayesglm.families.numerics import bounded, quietly
from bayesglm.families.stan_laws import StanContext, StanLaw
from bayesglm.families.support import POSITIVE, PROPORTION, Columns, Support


@dataclass(frozen=True)
class FamilyParameter:
    """A parameter of a family. The first of `links` is its default.

    Attributes
    ----------
    brms, weak
        Default priors when it has no formula. `{scale}` is the response's scale, and
        `{log_typical}` the log of its typical value.
    brms_intercept
        brms's default for its intercept when it has one.
    start
        A typical value, in units of the response's sd if `in_response_units`.
    typical
        Finds that value from the rows instead. For mu, it is used where the response is not on
        mu's scale.
    variance_power
        The power of it that the response's variance goes with, if there is one.
    is_multiplier
        Whether the coefficients that fit a given mean are in proportion to it.
    per_exposure
        Whether `rate()` multiplies it.
    below_response
        Whether the smallest response is its upper bound.
    is_separable
        Whether the likelihood is a factor in it alone, times one in the other parameters.
    neutral
        The value that leaves it out of the model, which it has unless a formula gives it another.
    label
        Its name in priors and results, where that holds the user's text.
    role
        Any but `dpar` is an `Auxiliary`, which the family's law does not take.
    natural
        Its value as users know it, where that is more than the inverse link of its own predictor.
    """

    name: str
    support: Support
    links: tuple[Link, ...]
    about: str = "mean"
    brms: str = ""
    weak: str = ""
    brms_intercept: str = "student_t(3, 0, 2.5)"
    start: float = 1.0
    in_response_units: bool = False
    variance_power: float = 0.0
    per_exposure: bool = False
    below_response: bool = False
    is_main: bool = False
    neutral: float | None = None
    label: str = ""
    role: Literal["dpar", "nlpar", "latent"] = "dpar"
    natural: "Callable[[Values], np.ndarray] | None" = None
    typical: Callable[[Columns], float] | None = None
    is_multiplier: bool = False
    is_separable: bool = False

    @property
    def title(self) -> str:
        return self.label or self.name


def mu(support: Support, *links: Link, per_exposure: bool = False) -> FamilyParameter:
    """The parameter that the main formula predicts."""
    return FamilyParameter("mu", support, links, per_exposure=per_exposure, is_main=True)


def probability(name: str, about: str, start: float) -> FamilyParameter:
    uniform = "beta(1, 1)"
    return FamilyParameter(
        name, PROPORTION, (logit, identity), about, uniform, uniform, "logistic(0, 1)", start
    )


SIGMA = FamilyParameter(
    "sigma",
    POSITIVE,
    SCALE_LINKS,
    "residual scale",
    brms="student_t(3, 0, {scale})",
    weak="student_t(3, 0, {scale})",
    start=0.7,
    in_response_units=True,
    variance_power=2,
)


def concentration(name: str, about: str, weak: str, start: float, power: float) -> FamilyParameter:
    """A parameter that makes the response less variable as it grows."""
    brms = "gamma(0.01, 0.01)"
    return FamilyParameter(
        name, POSITIVE, SCALE_LINKS, about, brms, weak, start=start, variance_power=power
    )


class Values(dict[str, np.ndarray]):
    """Parameters by name, with `trials`, `thresholds` and mu's linear predictor `eta`."""

    link: Link = identity
    # The log odds of further parameters that are chances and have a formula.
    log_odds: Mapping[str, np.ndarray] = MappingProxyType({})
    # Every linear predictor, by its parameter.
    etas: Mapping[str, np.ndarray] = MappingProxyType({})

    def __missing__(self, name: str) -> np.ndarray:
        # Some densities need only `eta`, so mu is left until it is asked for.
        if name != "mu":
            raise KeyError(name)
        return self.setdefault("mu", self.link.inverse(self["eta"]))

    def multiply(self, parameter: FamilyParameter, factor: np.ndarray) -> None:
        """Scale a parameter, and keep the linear predictor that a law may read in step with it."""
        self[parameter.name] = value = self[parameter.name] * factor
        if parameter.name == "mu":
            self["eta"] = self.link.apply(value)
        elif parameter.is_main:  # A mixture's component has just the link that was chosen.
            self.etas = {**self.etas, parameter.name: parameter.links[0].apply(value)}

    @quietly
    def log_mu(self) -> np.ndarray:
        """log(mu), which stays finite where mu rounds to 0 or infinity."""
        return self["eta"] if self.link is log else np.log(bounded(self["mu"]))

    def complement(self, name: str) -> np.ndarray:
        """1 minus a chance, which keeps its digits where the chance rounds to 1."""
        return logit.inverse(-self.log_odds[name]) if name in self.log_odds else 1 - self[name]


def _unchanged(columns: Columns) -> np.ndarray:
    return columns["y"]


@dataclass(frozen=True)
class Family:
    """A response distribution, in NumPy's terms (`law`) and in Stan's (`stan`).

    Attributes
    ----------
    response_as_mu
        Each row's response on mu's scale, or NaN where it says nothing about mu.
    response
        What the response is: numbers, successes out of `trials`, two values, or categories.
    thresholds
        The Stan type of an ordinal family's thresholds.
    equidistant
        Whether they are evenly spaced.
    is_vector
        Whether a response has a count or a share for each category, in a row of `y`.
    fixed
        Parameters that the family holds constant.
    is_log_scale
        Whether mu describes the logarithm of the response.
    residuals
        Whether y - mu is a symmetric scaled error, as autocorrelated residuals need.
    is_normal
        Whether that error is normal.
    takes_se
        Whether a known standard error can add to sigma.
    takes_ranges
        Whether a number can be censored or truncated, which needs its cdf in Stan.
    needs
        The additions that it cannot do without, and that no other family takes.
    is_circular
        Whether the response is an angle.
    several_peaks
        Whether its likelihood can have more than one peak, even with the default link.
    sums_to
        The family of a sum of responses that share mu, where that sum loses no information.
    for_levels
        For a family with a parameter for each category, the family for given categories and,
        if it is not the first, the code of the reference.
    calls_stan
        Whether its law is worked out by stanli, which works on one thread.
    takes
        The arrays of `vint()` and `vreal()` that its law needs.
    components
        For a mixture, its families. Their parameters are numbered, as in `mu1` and `sigma2`.
    """

    name: str
    support: Support
    parameters: tuple[FamilyParameter, ...]
    stan: Callable[[StanContext], StanLaw]
    law: Callable[[Values], Law]
    response_as_mu: Callable[[Columns], np.ndarray] = _unchanged
    response: Literal["numbers", "trials", "binary", "ordinal", "nominal"] = "numbers"
    thresholds: Literal["ordered", "vector"] | None = None
    equidistant: bool = False
    is_vector: bool = False
    fixed: Mapping[str, float] = field(default_factory=dict)
    is_log_scale: bool = False
    residuals: bool = False
    is_normal: bool = False
    takes_se: bool = False
    takes_ranges: bool = True
    needs: tuple[str, ...] = ()
    is_circular: bool = False
    several_peaks: bool = False
    sums_to: str | None = None
    for_levels: Callable[..., "Family"] | None = None
    components: tuple["Family", ...] = ()
    takes: tuple[str, ...] = ()
    calls_stan: bool = False

    @property
    def has_categories(self) -> bool:
        return self.response in ("ordinal", "nominal")

    @property
    def has_trials(self) -> bool:
        return self.response == "trials" or (self.is_vector and self.support.whole)

    @property
    def has_tails(self) -> bool:
        """Whether its responses are numbers, which can be censored or truncated."""
        return self.takes_ranges and self.response in ("numbers", "trials")

    def has_thresholds(self, name: str) -> bool:
        """Whether thresholds take the place of this parameter's intercept."""
        return bool(self.thresholds) and self.parameter(name).is_main

    def owner(self, name: str) -> "Family":
        """The family that a parameter comes from: this one, or a component of a mixture."""
        return self.components[int(name[-1]) - 1] if self.components else self

    def parameter(self, name: str) -> FamilyParameter:
        return next(parameter for parameter in self.parameters if parameter.name == name)
