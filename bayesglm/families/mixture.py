"""Finite mixtures: each row comes from one of several families, and nobody knows which."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from string import Formatter
from typing import Self

import numpy as np

from bayesglm.errors import FormulaError, listed
from bayesglm.families.choice import FamilyChoice
from bayesglm.families.family import Family, FamilyParameter, Values
from bayesglm.families.laws import Law
from bayesglm.families.links import identity
from bayesglm.families.mixture_laws import MixtureLaw
from bayesglm.families.ordinal import first_on_scale
from bayesglm.families.stan_laws import RowSet, StanContext, StanLaw, StanTerm
from bayesglm.families.support import POSITIVE, REAL

# One digit numbers a component's parameters.
MAX_COMPONENTS = 9


@dataclass(frozen=True)
class Mixture(FamilyChoice):
    """What `mixture` gives. `modelled` numbers the components whose shares have formulas.

    With `known_shares` the formula fixes them all. `ties` says which parameter another is set to.
    """

    name: str = "mixture"
    components: tuple[FamilyChoice, ...] = ()
    modelled: tuple[int, ...] = ()
    known_shares: bool = False
    ties: Mapping[str, str] = field(default_factory=dict)

    def __str__(self) -> str:
        order = (f'{key} = "{word}"' for key, word in self.options.items())
        return f"mixture({', '.join([*map(str, self.components), *order])})"

    def for_formulas(self, titles: Collection[str], constants: Mapping[str, float | str]) -> Self:
        numbers = range(1, len(self.components) + 1)
        modelled = tuple(k for k in numbers if f"theta{k}" in titles)
        if modelled and len(modelled) != len(numbers) - 1:
            raise FormulaError(
                f"give formulas to all but one of {listed(f'theta{k}' for k in numbers)}. They "
                "are the log odds of each component against that one."
            )
        known = [k for k in numbers if f"theta{k}" in constants]
        if known and len(known) < len(numbers):
            raise FormulaError(
                f"fix all of {listed(f'theta{k}' for k in numbers)}, or none. The shares are in "
                "proportion to those numbers."
            )
        ties = {name: other for name, other in constants.items() if isinstance(other, str)}
        return replace(
            self, modelled=modelled, known_shares=bool(known), ties=self._checked(ties, titles)
        )

    def _checked(self, ties: Mapping[str, str], titles: Collection[str]) -> dict[str, str]:
        """By the parameters' own names, which may not be the user's."""
        families = [*map(_with_links, self.components)]
        own, fixed = {one.title: one for one in _numbered(families)}, _held(families)
        allowed = [title for title, one in own.items() if not (one.is_main or one.name in fixed)]
        for name, other in ties.items():
            if name not in allowed or other not in allowed or name[:-1] != other[:-1]:
                raise FormulaError(
                    f"{name} cannot be set to {other!r}. One parameter can be set to the same one "
                    f"of another component, among {listed(allowed) or 'none here'}."
                )
            if name in titles or other in ties:
                raise FormulaError(
                    f"{name} = {other!r} needs {name} to have no formula, and {other} not to be "
                    "set to a parameter itself."
                )
        return {own[name].name: own[other].name for name, other in ties.items()}

    def build(self, levels: tuple[str, ...] = ()) -> Family:
        families = [_with_links(choice) for choice in self.components]
        _check(families)
        numbers = range(1, len(families) + 1)
        own = [one for one in _numbered(families) if one.name not in self.ties]
        shares = [_log_odds(k, len(families)) for k in numbers] if self.modelled else []
        shares = [_known_share(k, len(families)) for k in numbers] if self.known_shares else shares
        # The widest support, so that a row need only be possible under some component.
        widest = min(families, key=lambda f: (f.support.lower, -f.support.upper))
        baseline = {f"theta{k}": 0.0 for k in numbers if self.modelled and k not in self.modelled}
        return Family(
            f"mixture({', '.join(family.name for family in families)})",
            widest.support,
            (*own, *shares),
            partial(_in_stan, families, self),
            partial(_law, families, self),
            response_as_mu=widest.response_as_mu,
            response=widest.response,
            thresholds=widest.thresholds,
            fixed=_held(families) | baseline,
            takes_ranges=all(family.takes_ranges for family in families),
            components=tuple(families),
            calls_stan=any(family.calls_stan for family in families),
            takes=tuple(dict.fromkeys(name for family in families for name in family.takes)),
        )


def _numbered(families: list[Family]) -> Iterator[FamilyParameter]:
    for k, family in enumerate(families, 1):
        for one in family.parameters:
            about = f"{one.about} of component {k}"
            yield replace(one, name=f"{one.name}{k}", label=f"{one.title}{k}", about=about)


def _held(families: list[Family]) -> dict[str, float]:
    """The parameters that the components themselves hold constant."""
    numbered = enumerate(families, 1)
    return {f"{name}{k}": value for k, one in numbered for name, value in one.fixed.items()}


def _with_links(choice: FamilyChoice) -> Family:
    """The family, with each chosen link as its parameter's only one."""
    family = choice.build()
    parameters = (replace(one, links=(choice.link_of(one),)) for one in family.parameters)
    return replace(family, parameters=tuple(parameters))


def _check(families: list[Family]) -> None:
    if not 2 <= len(families) <= MAX_COMPONENTS:
        raise FormulaError(f"a mixture takes 2 to {MAX_COMPONENTS} families.")
    for family in families:
        if family.response == "nominal" or family.is_circular or family.components or family.needs:
            raise FormulaError(f"the {family.name} family cannot be part of a mixture.")
    names = listed(dict.fromkeys(family.name for family in families))
    if len({(one.response, one.support.whole, any(one.support.closed)) for one in families}) > 1:
        raise FormulaError(
            f"{names} describe different kinds of response. A mixture cannot add a density to a "
            "probability."
        )
    scales = {(first_on_scale(one), one.parameter("mu").links[0].name) for one in families}
    if families[0].thresholds and len(scales) > 1:
        raise FormulaError(
            f"the ordinal families of a mixture ({names}) need the same link, and a hurdle in all "
            "of them or in none."
        )


def _log_odds(k: int, count: int) -> FamilyParameter:
    def share(values: Values) -> np.ndarray:
        return np.exp(_log_shares(values, count)[k - 1])

    prior = "logistic(0, 1)"
    return FamilyParameter(
        f"theta{k}", REAL, (identity,), "log odds", brms_intercept=prior, start=0, natural=share
    )


def _known_share(k: int, count: int) -> FamilyParameter:
    def share(values: Values) -> np.ndarray:
        return values[f"theta{k}"] / sum(values[f"theta{j + 1}"] for j in range(count))

    return FamilyParameter(f"theta{k}", POSITIVE, (identity,), "weight", start=1, natural=share)


# In NumPy


def _log_shares(values: Values, count: int, known: bool = False) -> tuple[np.ndarray, ...]:
    if "theta" in values:
        return tuple(np.moveaxis(np.log(values["theta"]), -1, 0))
    odds = [values[f"theta{k + 1}"] for k in range(count)]
    odds = list(map(np.log, odds)) if known else odds
    total = reduce(np.logaddexp, odds)
    return tuple(one - total for one in odds)


def _law(families: list[Family], choice: Mixture, values: Values) -> Law:
    laws = []
    for k, family in enumerate(families, 1):
        names = _names(family, k, choice)
        own = Values({**values, **{name: values[whole] for name, whole in names.items()}})
        own["eta"], own.link = values.etas[f"mu{k}"], family.parameter("mu").links[0]
        own.log_odds = {n: values.log_odds[x] for n, x in names.items() if x in values.log_odds}
        laws.append(family.law(own))
    return MixtureLaw(tuple(laws), _log_shares(values, len(families), choice.known_shares))


def _names(family: Family, k: int, choice: Mixture) -> dict[str, str]:
    """The mixture's name for each parameter of its component `k`, and for any thresholds."""
    numbered = {one.name: f"{one.name}{k}" for one in family.parameters}
    names = {name: choice.ties.get(whole, whole) for name, whole in numbered.items()}
    return names | ({"thresholds": f"thresholds_mu{k}"} if family.thresholds else {})


# In Stan


def _in_stan(families: list[Family], choice: Mixture, setting: StanContext) -> StanLaw:
    """Each component's log density in every row, and then the log of their weighted sum."""
    numbers = range(1, len(families) + 1)
    laws = [_component(family, k, choice, setting) for k, family in enumerate(families, 1)]
    locals = {name: local for law in laws for name, local in law.locals.items()}
    shares = [f"log({{theta}}[{k}])" for k in numbers]
    if choice.modelled or choice.known_shares:
        odds = [f"{{theta{k}}}" if choice.modelled else f"log({{theta{k}}})" for k in numbers]
        locals["log_total"] = (_log_sum(odds), "of the components' odds")
        shares = [f"{one} - {{log_total}}" for one in odds]

    def total(parts: list[str]) -> str:
        return _log_sum([f"{share} + {part}" for share, part in zip(shares, parts, strict=True)])

    bounded_below = {family.support.lower for family in families}
    has_tails = len(bounded_below) == 1 and all(law.lcdf and law.lccdf for law in laws)
    return StanLaw(
        (StanTerm(total([f"{{component{k}}}" for k in numbers]), "each"),),
        total([law.lcdf for law in laws]) if has_tails else "",
        total([law.lccdf for law in laws]) if has_tails else "",
        functions={name: given for law in laws for name, given in law.functions.items()},
        locals=locals,
        source="\n\n".join(dict.fromkeys(law.source for law in laws)).strip(),
        by_row={
            f"component{k}": (
                _with_outside(law.terms, family, families),
                f"log density under component {k}",
            )
            for k, (family, law) in enumerate(zip(families, laws, strict=True), 1)
        },
    )


def _with_outside(
    terms: tuple[StanTerm, ...], family: Family, families: list[Family]
) -> tuple[StanTerm, ...]:
    """A component gives no chance to the rows that only the others allow."""
    if all(other.support == family.support for other in families):
        return terms
    inside = RowSet(
        f"in_{family.name}".replace(".", "_"),
        "that it allows",
        lambda rows: family.support.contains(rows["y"]),
    )
    outside = RowSet(f"not_{inside.name}", "that it rules out", lambda rows: ~inside.pick(rows))
    # Not minus infinity, whose gradient is undefined.
    return (*(replace(t, rows=inside & t.rows) for t in terms), StanTerm("-1e100", "each", outside))


def _log_sum(parts: list[str]) -> str:
    return reduce("log_sum_exp({}, {})".format, parts)


def _component(family: Family, k: int, choice: Mixture, setting: StanContext) -> StanLaw:
    """A family's law, with its placeholders numbered. Asking for weights gets terms by row."""
    names = _names(family, k, choice)
    chances = frozenset(name for name, whole in names.items() if whole in setting.log_odds)
    names |= {f"eta_{name}": f"eta_{names[name]}" for name in chances} | {"eta": f"eta_mu{k}"}
    names |= {f"threshold_{j}": f"threshold_{j}_mu{k}" for j in range(1, setting.categories)}
    given = setting.given | {name for name, whole in names.items() if whole in setting.given}
    link = family.parameter("mu").links[0] if "eta" in given else None
    law = family.stan(
        replace(
            setting, link=link, weighted=True, shared=frozenset(), log_odds=chances, given=given
        )
    )
    names |= {name: f"{name}{k}" for name in law.locals if name not in names}

    def numbered(text: str) -> str:
        keys = (key for _, key, _, _ in Formatter().parse(text) if key)
        # Constants differ between components, so none may be dropped.
        return text.format(
            **{key: "lp" if key == "lp" else f"{{{names.get(key, key)}}}" for key in keys}
        )

    return StanLaw(
        tuple(replace(term, text=numbered(term.text)) for term in law.terms),
        numbered(law.lcdf),
        numbered(law.lccdf),
        functions=law.functions,
        source=law.source,
        locals={names[name]: (numbered(text), about) for name, (text, about) in law.locals.items()},
    )
