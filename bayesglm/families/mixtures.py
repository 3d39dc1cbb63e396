"""Zero-inflated and hurdle families, each made from a plain family."""

from dataclasses import replace
from functools import partial
from typing import Literal

import numpy as np

from bayesglm.families.counts import negbinomial, poisson
from bayesglm.families.family import (
    Columns,
    Family,
    Parameter,
    Rows,
    Setting,
    StanLaw,
    Support,
    Term,
    probability,
)
from bayesglm.families.laws import Inflated, Truncated
from bayesglm.families.positive import gamma, lognormal
from bayesglm.families.proportions import beta, binomial

_ZERO = Rows("zero", "that are 0", lambda c: c["y"] == 0)
_ONE = Rows("one", "that are 1", lambda c: c["y"] == 1)
_POSITIVE = Rows("positive", "above 0", lambda c: c["y"] > 0)
_INSIDE = Rows("inside", "between 0 and 1", lambda c: (c["y"] > 0) & (c["y"] < 1))
_ZI = probability("zi", "chance of an extra zero", 0.3)
_HU = probability("hu", "chance of a zero", 0.3)


def _only(rows: Rows, law: StanLaw) -> list[Term]:
    """A law's terms, applied to some of the rows."""
    return [replace(term, rows=rows & term.rows) for term in law.terms]


def _like_mu(base: Family, rows: Rows, columns: Columns) -> np.ndarray:
    return base.like_mu({**columns, "y": np.where(rows.pick(columns), columns["y"], np.nan)})


def _with_zero(support: Support) -> Support:
    if support.whole:
        return support
    words = "numbers from 0 up" + (" to below 1" if support.upper == 1 else "")
    return Support(words, 0, support.upper, (True, False))


def _extra_zeros_in_stan(base: Family, chance: Parameter, setting: Setting) -> StanLaw:
    law, p = base.stan(setting), f"{{{chance.name}}}"
    # The cdf takes a row at a time, but fails as it should for a mean that is out of range.
    log_zero = law.log_zero or law.lcdf.replace("{y}", "0")
    kind: Literal["each", "single"] = "each" if law.log_zero else "single"
    zero, rest = Term(f"log({p})", "each", _ZERO), Term(f"log1m({p})", "each", _POSITIVE)
    if base.support.whole and chance is _HU:
        rest = Term(f"{rest.text} - log1m_exp({log_zero})", kind, _POSITIVE)
    elif base.support.whole:
        zero = Term(f"log_sum_exp({zero.text}, {log_zero} + {rest.text})", kind, _ZERO)
    factor = "{log_factor}" if rest.kind == "each" else rest.text
    lower, upper = f"log1p(exp({factor}) * expm1({law.lcdf}))", f"({factor} + {law.lccdf})"
    if not base.support.whole:
        lower, upper = f"({{y}} > 0 ? {lower} : {zero.text})", f"({{y}} > 0 ? {upper} : {factor})"
    about = "what the zeros do to the log chance of every other value"
    return StanLaw(
        (zero, rest, *_only(_POSITIVE, law)),
        lower,
        upper,
        functions=law.functions,
        locals={**law.locals, "log_factor": (rest.text, about)},
    )


def _extra_zeros(prefix: str, base: Family, chance: Parameter) -> Family:
    """`base` with more mass at 0. A hurdle first takes away the base's own zeros."""
    cut = base.support.whole and chance is _HU
    return replace(
        base,
        name=f"{prefix}_{base.name}",
        support=_with_zero(base.support),
        parameters=(*base.parameters, chance),
        stan=partial(_extra_zeros_in_stan, base, chance),
        law=lambda v: Inflated(Truncated(base.law(v), 0) if cut else base.law(v), v[chance.name]),
        like_mu=partial(_like_mu, base, _POSITIVE),
        summed=None,
    )


def _zero_one_in_stan(setting: Setting) -> StanLaw:
    law = beta.stan(setting)
    terms = (
        Term("log({zoi}) + log1m({coi})", "each", _ZERO),
        Term("log({zoi}) + log({coi})", "each", _ONE),
        Term("log1m({zoi})", "each", _INSIDE),
        *_only(_INSIDE, law),
    )
    lower = f"log({{zoi}} * (1 - {{coi}}) + ({{y}} > 0 ? (1 - {{zoi}}) * exp({law.lcdf}) : 0))"
    upper = f"log({{zoi}} * {{coi}} + (1 - {{zoi}}) * ({{y}} > 0 ? exp({law.lccdf}) : 1))"
    return replace(law, terms=terms, lcdf=lower, lccdf=upper, tails_sum=False)


zero_one_inflated_beta = replace(
    beta,
    name="zero_one_inflated_beta",
    support=Support("numbers from 0 to 1", 0, 1, (True, True), remedy="Divide percentages by 100."),
    parameters=(
        *beta.parameters,
        probability("zoi", "chance of a 0 or a 1", 0.3),
        probability("coi", "chance of a 1, given a 0 or a 1", 0.5),
    ),
    stan=_zero_one_in_stan,
    law=lambda v: Inflated(beta.law(v), v["zoi"] * (1 - v["coi"]), v["zoi"] * v["coi"]),
    like_mu=partial(_like_mu, beta, _INSIDE),
)

FAMILIES = (
    *(_extra_zeros("zero_inflated", base, _ZI) for base in (poisson, negbinomial, binomial, beta)),
    zero_one_inflated_beta,
    *(_extra_zeros("hurdle", base, _HU) for base in (poisson, negbinomial, gamma, lognormal)),
)
