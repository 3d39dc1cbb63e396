"""The records that describe a family's law in Stan."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from bayesglm.families.links import Link, log, logit
from bayesglm.families.support import Columns, Support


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
