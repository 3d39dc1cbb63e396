"""`custom_family`: from a Stan function to a `Family`."""

import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from bayesglm.custom.calls import check_source
from bayesglm.custom.law import CustomLaw, Functions
from bayesglm.errors import FormulaError, listed, suggest
from bayesglm.families import FAMILIES
from bayesglm.families.choice import FamilyChoice
from bayesglm.families.family import Family, FamilyParameter, Values
from bayesglm.families.links import LINKS
from bayesglm.families.stan_laws import StanLaw, StanTerm
from bayesglm.families.support import REAL, Support

_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,59}")
_VARIABLE = re.compile(r"(v(?:int|real)[1-9]|trials)(?:\[n\])?")
_COUNTS = Support("whole numbers from 0 up", 0, closed=(True, False), whole=True)


@dataclass(frozen=True)
class CustomFamily(FamilyChoice):
    """What `custom_family` gives. `variables` are the density's arguments after the `dpars`."""

    functions: Functions = field(kw_only=True)
    dpars: tuple[tuple[str, str, float, float], ...] = ()
    variables: tuple[str, ...] = ()

    def __str__(self) -> str:
        """It holds no code, so it reads back only beside the family itself."""
        return f'custom_family("{self.name}")'

    def build(self, levels: tuple[str, ...] = ()) -> Family:
        parameters = tuple(_parameter(*one) for one in self.dpars)
        names = (*(parameter.name for parameter in parameters), *self.variables)
        return Family(
            self.name,
            _COUNTS if self.functions.is_discrete else REAL,
            parameters,
            lambda _: self._in_stan(names),
            partial(self._law, names),
            response_as_mu=self._as_mu,
            response="trials" if "trials" in self.variables else "numbers",
            takes=self.variables,
            calls_stan=True,
        )

    def _as_mu(self, columns: Any) -> np.ndarray:
        """Only for the scale of the default priors. A share is out of the first whole number."""
        out_of = next((x for x in self.variables if not x.startswith("vreal")), None)
        is_share = (
            out_of
            and self.functions.is_discrete
            and self.dpars[0][1] in ("logit", "probit", "cloglog")
        )
        return columns["y"] / columns[out_of] if is_share else columns["y"]

    def _law(self, names: Sequence[str], values: Values) -> CustomLaw:
        whole = tuple(name == "trials" or name.startswith("vint") for name in names)
        return CustomLaw(self.functions, tuple(values[name] for name in names), whole, values["mu"])

    def _in_stan(self, names: Sequence[str]) -> StanLaw:
        own = self.functions

        def call(ending: str) -> str:
            arguments = ", ".join(f"{{{name}}}" for name in names)
            return f"{own.name}_{ending}({{y}} | {arguments})" if ending in own.endings else ""

        below, above = call("lcdf"), call("lccdf")
        above = above or (below and f"log1m_exp({below})")
        return StanLaw((StanTerm(call(own.density), "single"),), below, above, source=own.source)


def _parameter(title: str, link: str, lower: float, upper: float) -> FamilyParameter:
    """As in brms, one with a familiar name and the same bounds has that name's default priors."""
    name = title if title == "mu" else f"dpar_{title}"
    support = Support(f"numbers between {lower:g} and {upper:g}", lower, upper)
    own: dict[str, Any] = {
        "name": name,
        "label": title,
        "support": support,
        "links": (LINKS[link],),
    }
    for known in (one for family in FAMILIES.values() for one in family.parameters):
        same = (known.name, known.support.lower, known.support.upper) == (title, lower, upper)
        if same and not (known.is_main or known.below_response):
            return replace(known, about=title, per_exposure=False, **own)
    if np.isfinite([lower, upper]).all():
        weak, start = f"uniform({lower!r}, {upper!r})", (lower + upper) / 2
    elif lower == 0:
        weak, start = "lognormal(0, 4)", 1.0
    else:
        start = float(np.clip(0.0, lower + 1, upper - 1))
        weak = f"cauchy({start!r}, 10)"
    return FamilyParameter(about=title, weak=weak, start=start, is_main=title == "mu", **own)


def custom_family(
    name: str,
    dpars: str | Sequence[str] = "mu",
    links: str | Sequence[str] = "identity",
    *,
    stan: str,
    lb: float | Sequence[float | None] | None = None,
    ub: float | Sequence[float | None] | None = None,
    type: str | None = None,
    vars: str | Sequence[str] | None = None,
) -> FamilyChoice:
    """A family of your own, for `brm`'s `family`.

    Parameters
    ----------
    name
        The start of its functions' names.
    dpars, links
        Its parameters in the order that the functions take them, one of which is `"mu"`, and a
        link for each.
    stan
        Stan functions of one row. `<name>_lpdf(y | ...)`, or `_lpmf` for counts, is enough to fit
        and compare. `_rng` adds predictions and checks, `_mean` exact means, and `_lcdf` (with
        `_lccdf` if you like) censoring, truncation and quantile residuals.
    lb, ub
        Each parameter's bounds. By default they are those that its link implies.
    type
        `"real"` or `"int"`. It is there for brms's users: the density's name already says which.
    vars
        What the functions take after the parameters: `"vint1"`, `"vreal1"`, `"trials"` and so
        on. By default, whole numbers come in turn from `vint()` and others from `vreal()`.
    """
    titles = [dpars] if isinstance(dpars, str) else list(dpars)
    for word in (name, *titles):
        if not (isinstance(word, str) and _NAME.fullmatch(word)):
            raise FormulaError(f"{word!r} cannot be a name in Stan. Use letters, digits and _.")
    if "mu" not in titles or len(set(titles)) < len(titles):
        raise FormulaError(f"dpars needs different names, one of them 'mu', not {listed(titles)}.")
    if not isinstance(stan, str):
        raise FormulaError("stan is the text of the family's Stan functions.")
    functions, extra = _read(name, textwrap.dedent(stan).strip(), len(titles))
    if type not in (None, "int" if functions.is_discrete else "real"):
        raise FormulaError(f"type={type!r} does not go with {name}_{functions.density}.")
    check_source(functions.source)
    given = (_for_each(x, titles, key) for key, x in (("links", links), ("lb", lb), ("ub", ub)))
    described = tuple(map(_described, titles, *given))
    return CustomFamily(
        name, functions=functions, dpars=described, variables=_variables(vars, extra)
    )


def _for_each(given: Any, titles: list[str], argument: str) -> list[Any]:
    values = list(given) if isinstance(given, list | tuple) else [given] * len(titles)
    if len(values) != len(titles):
        raise FormulaError(f"{argument} needs one value, or one for each of {listed(titles)}.")
    return values


def _described(title: str, link: str, lb: Any, ub: Any) -> tuple[str, str, float, float]:
    if link not in LINKS:
        raise FormulaError(f"there is no link {link!r}. {suggest(str(link), LINKS, 'links')}")
    ends = np.round(LINKS[link].inverse(np.array([-np.inf, np.inf])), 12)
    lower, upper = ends if ends[0] < ends[1] else (-np.inf, np.inf)
    lower, upper = (
        x if given is None or given != given else given
        for x, given in ((lower, lb), (np.inf if upper > 1e300 else upper, ub))
    )
    try:
        lower, upper = float(lower), float(upper)
    except (TypeError, ValueError):
        raise FormulaError(f"the bounds of {title} are numbers, not {lb!r} and {ub!r}.") from None
    if not lower < upper:
        raise FormulaError(f"the lower bound of {title} must be below its upper bound.")
    return title, link, lower, upper


def _read(name: str, source: str, count: int) -> tuple[Functions, list[str]]:
    """The functions that there are, and the types of the density's arguments after the dpars."""
    plain = re.sub(r"//[^\n]*|/\*.*?\*/", "", source, flags=re.DOTALL)
    found = dict(re.findall(rf"\b(?:real|int)\s+{name}_(\w+)\s*\(([^)]*)\)", plain))
    density = found.get("lpdf", found.get("lpmf"))
    if density is None:
        raise FormulaError(
            f"stan must define the function {name}_lpdf or, for counts, {name}_lpmf."
        )
    types = [" ".join(one.split()[:-1]).removeprefix("data ") for one in density.split(",")]
    if types[1 : count + 1] != ["real"] * count or not {"real", "int"}.issuperset(types):
        raise FormulaError(
            f"the density must take one row's response, a real for each of the {count} dpars, and "
            f"then any further reals and ints. It takes {listed(types, 12)}."
        )
    return Functions(name, source, "lpdf" not in found, frozenset(found)), types[count + 1 :]


def _variables(given: str | Sequence[str] | None, types: list[str]) -> tuple[str, ...]:
    if given is None:
        return tuple(f"v{kind}{types[: k + 1].count(kind)}" for k, kind in enumerate(types))
    found = [
        _VARIABLE.fullmatch(str(one)) for one in ([given] if isinstance(given, str) else given)
    ]
    names = tuple(match[1] for match in found if match)
    if ["real" if "real" in name else "int" for name in names] != types or not all(found):
        raise FormulaError(
            "vars needs one of 'vint1', 'vreal1', 'trials' and so on for each of the density's "
            f"further arguments, which are {listed(types) or 'none'}."
        )
    return names
