"""The records that describe a family."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from types import MappingProxyType
from typing import Any, Literal

import numpy as np

from bayesglm.families.laws import Law
from bayesglm.families.links import SCALE_LINKS, Link, identity, log, logit
from bayesglm.families.numerics import bounded, quietly

type Columns = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class Support:
    """The values that a response or a parameter may take."""

    words: str
    lower: float = -np.inf
    upper: float = np.inf
    closed: tuple[bool, bool] = (False, False)
    whole: bool = False
    remedy: str = "Correct or drop those rows, or choose another family."

    def contains(self, y: np.ndarray) -> np.ndarray:
        above = (y > self.lower) | (self.closed[0] & (y == self.lower))
        below = (y < self.upper) | (self.closed[1] & (y == self.upper))
        return above & below & ((y == np.floor(y)) if self.whole else True)


REAL = Support("finite numbers")
POSITIVE = Support("numbers above 0", 0, remedy="For zeros, use hurdle_gamma or hurdle_lognormal.")
PROPORTION = Support(
    "numbers strictly between 0 and 1",
    0,
    1,
    remedy="Divide percentages by 100. For exact zeros or ones, use zero_inflated_beta or "
    "zero_one_inflated_beta.",
)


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


@dataclass(frozen=True)
class RowSet:
    """A set of rows, picked by their response."""

    name: str
    about: str
    pick: Callable[[Columns], np.ndarray]

    def __and__(self, other: "RowSet | None") -> "RowSet":
        """The rows in both sets. None stands for every row."""
        if other is None:
            return self
        name, about = f"{self.name}_{other.name}", f"{self.about} and {other.about}"
        return RowSet(name, about, lambda columns: self.pick(columns) & other.pick(columns))


@dataclass(frozen=True)
class StanTerm:
    """A part of the log-likelihood in Stan.

    `{y}`, `{trials}` and the parameters' names stand for their values on `rows`, `{eta}` for mu's
    linear predictor, and `{y_real}` and `{trials_real}` for those counts as reals. `{lp}` becomes
    `lp` or `lup`. The kinds are:

    - `density`: a vectorised Stan density, which sums over rows itself
    - `each`: an expression with a value for each row
    - `single`: a function that takes one row at a time
    - `tally`: like `each`, but the same for all rows with the same response
    - `constant`: like `each`, but free of parameters
    """

    text: str
    kind: Literal["density", "each", "single", "tally", "constant"] = "density"
    rows: RowSet | None = None


@dataclass(frozen=True)
class StanLaw:
    """A family in Stan: its log density, and for one row its log cdf and the complement.

    Attributes
    ----------
    summed_tails
        Quicker forms of the two, which take many rows and sum over them. With trials,
        the upper one's `{y}` is the most failures that a row may have.
    between
        For a count, the log chance of `{first}` to `{last}` as a sum. It is quicker than the tails
        for a range of up to `longest_sum` counts.
    mixed
        For a family with extra zeros, what is left without them.
    own_ranges
        Whether an addition that the family needs gives the chances of censored and truncated rows.
    log_zero
        For a count, each row's log probability of 0, where the link keeps mu in its range.
    functions
        The values that fill the templates of the functions that it calls, where they need any.
    locals
        Further placeholders, each with its formula and a comment.
    source
        Functions of the user's own.
    by_row
        Further placeholders, each for the sum of some terms in every row, with a comment.
    """

    terms: tuple[StanTerm, ...]
    lcdf: str = ""
    lccdf: str = ""
    summed_tails: tuple[str, str] | None = None
    between: str = ""
    longest_sum: float = 100
    mixed: "Mixed | None" = None
    log_zero: str = ""
    functions: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    locals: Mapping[str, tuple[str, str]] = field(default_factory=dict)
    source: str = ""
    by_row: Mapping[str, tuple[tuple[StanTerm, ...], str]] = field(default_factory=dict)
    own_ranges: bool = False


@dataclass(frozen=True)
class Mixed:
    """Away from the extra masses, a chance is that of `law` on `support`, times exp(`factor`)."""

    factor: StanTerm
    law: StanLaw
    support: Support


def builtin(name: str, args: str, kind: str = "df", **changes: Any) -> StanLaw:
    """One of Stan's own distributions, with any changes to its fields."""
    call = f"({{y}} | {args})"
    density = StanTerm(f"{name}_{{lp}}{kind}{call}")
    tails = f"{name}_lcdf{call}", f"{name}_lccdf{call}"
    return replace(StanLaw((density,), *tails, summed_tails=tails), **changes)


def elementwise(terms: tuple[StanTerm, ...], lcdf: str, lccdf: str, **more: Any) -> StanLaw:
    """A law whose tails take a row or a vector of rows."""
    return StanLaw(terms, lcdf, lccdf, summed_tails=(f"sum({lcdf})", f"sum({lccdf})"), **more)


@dataclass(frozen=True)
class StanContext:
    """What a family may exploit in its Stan code.

    `link` is mu's link, if `{eta}` is available. Every program but the textbook one is `tuned`, and
    there `shared` names the parameters that are the same for every row. With `weighted`, a
    `density` term needs a loop where an `each` term does not. `categories` counts the response's.
    With `truncated`, an observed row may lie far out in a tail. `log_odds` names the further
    chances whose log odds are available, as in `{eta_zi}`. `given` names every placeholder
    that is.
    """

    link: Link | None = None
    tuned: bool = False
    shared: frozenset[str] = frozenset()
    weighted: bool = False
    categories: int = 0
    truncated: bool = False
    log_odds: frozenset[str] = frozenset()
    given: frozenset[str] = frozenset()

    def logs(self, chance: str) -> tuple[str, ...]:
        """The logs of a chance and of its complement, which stay finite where it rounds to 1."""
        if chance in self.log_odds:
            return tuple(text.format(f"{{eta_{chance}}}") for text in logit.stan_logs or ())
        return f"log({{{chance}}})", f"log1m({{{chance}}})"

    @property
    def log_mu(self) -> str:
        return "{eta}" if self.link is log else "log({mu})"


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
