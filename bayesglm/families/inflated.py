"""Zero-inflated and hurdle families, each made from a plain family."""

from dataclasses import replace
from functools import partial
from typing import Literal

import numpy as np

from bayesglm.families.counts import nbinom1, negbinomial, poisson
from bayesglm.families.derived_laws import Inflated, Truncated
from bayesglm.families.family import Family, FamilyParameter, Values, probability
from bayesglm.families.laws import Law
from bayesglm.families.positive import gamma, lognormal
from bayesglm.families.proportions import beta, beta_binomial, binomial
from bayesglm.families.stan_laws import Mixed, RowSet, StanContext, StanLaw, StanTerm
from bayesglm.families.support import Columns, Support

ZERO = RowSet("zero", "that are 0", lambda c: c["y"] == 0)
ONE = RowSet("one", "that are 1", lambda c: c["y"] == 1)
ABOVE_ZERO = RowSet("positive", "above 0", lambda c: c["y"] > 0)
INSIDE = RowSet("inside", "between 0 and 1", lambda c: (c["y"] > 0) & (c["y"] < 1))
_ZI = probability("zi", "chance of an extra zero", 0.3)
_HU = replace(probability("hu", "chance of a zero", 0.3), is_separable=True)


def only(rows: RowSet, law: StanLaw) -> list[StanTerm]:
    """A law's terms, applied to some of the rows."""
    return [replace(term, rows=rows & term.rows) for term in law.terms]


def _response_as_mu(base: Family, rows: RowSet, columns: Columns) -> np.ndarray:
    return base.response_as_mu({**columns, "y": np.where(rows.pick(columns), columns["y"], np.nan)})


def _with_zero(support: Support) -> Support:
    if support.whole:
        return support
    words = "numbers from 0 up" + (" to below 1" if support.upper == 1 else "")
    return Support(words, 0, support.upper, (True, False))


def _extra_zeros_in_stan(base: Family, chance: FamilyParameter, setting: StanContext) -> StanLaw:
    law, p = base.stan(setting), f"{{{chance.name}}}"
    # The tails take a row at a time, but fail as they should for a mean that is out of range.
    kind: Literal["each", "single"] = "each" if law.log_zero else "single"
    log_p, log_rest = setting.logs(chance.name)
    zero, rest = StanTerm(log_p, "each", ZERO), StanTerm(log_rest, "each", ABOVE_ZERO)
    lcdf = f"log_sum_exp({zero.text}, {rest.text} + {law.lcdf})"
    if not base.support.whole:
        lcdf = f"({{y}} > 0 ? {lcdf} : {zero.text})"
    elif chance is _HU:
        kept = f"log1m_exp({law.log_zero})" if law.log_zero else law.lccdf.replace("{y}", "0")
        rest = StanTerm(f"{rest.text} - {kept}", kind, ABOVE_ZERO)
        lcdf = f"log({p} + (1 - {p}) * fmax(-expm1({law.lccdf} - {kept}), 0))"
    else:
        log_zero = law.log_zero or law.lcdf.replace("{y}", "0")
        zero = StanTerm(f"log_sum_exp({zero.text}, {log_zero} + {rest.text})", kind, ZERO)
    terms, mixed = (zero, rest, *only(ABOVE_ZERO, law)), Mixed(rest, law, base.support)
    return StanLaw(terms, lcdf, mixed=mixed, locals=law.locals)


def _extra_zeros(prefix: str, base: Family, chance: FamilyParameter) -> Family:
    """`base` with more mass at 0. A hurdle first takes away the base's own zeros."""
    cut = base.support.whole and chance is _HU

    def law(p: Values) -> Law:
        plain = Truncated(base.law(p), 0) if cut else base.law(p)
        return Inflated(plain, p.complement(chance.name), p[chance.name])

    return replace(
        base,
        name=f"{prefix}_{base.name}",
        support=_with_zero(base.support),
        parameters=(*base.parameters, chance),
        stan=partial(_extra_zeros_in_stan, base, chance),
        law=law,
        response_as_mu=partial(_response_as_mu, base, ABOVE_ZERO),
        sums_to=None,
    )


def _zero_one(p: Values) -> Law:
    zero, one = p["zoi"] * p.complement("coi"), p["zoi"] * p["coi"]
    return Inflated(beta.law(p), p.complement("zoi"), zero, one)


def _zero_one_in_stan(setting: StanContext) -> StanLaw:
    law = beta.stan(setting)
    (at_end, inside), (one, zero) = setting.logs("zoi"), setting.logs("coi")
    terms = (
        StanTerm(f"{at_end} + {zero}", "each", ZERO),
        StanTerm(f"{at_end} + {one}", "each", ONE),
        StanTerm(inside, "each", INSIDE),
        *only(INSIDE, law),
    )
    lower = f"log({{zoi}} * (1 - {{coi}}) + ({{y}} > 0 ? (1 - {{zoi}}) * exp({law.lcdf}) : 0))"
    upper = f"log({{zoi}} * {{coi}} + (1 - {{zoi}}) * ({{y}} > 0 ? exp({law.lccdf}) : 1))"
    mixed = Mixed(terms[2], law, beta.support)
    return StanLaw(terms, lower, upper, mixed=mixed, locals=law.locals)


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
    law=_zero_one,
    response_as_mu=partial(_response_as_mu, beta, INSIDE),
)

FAMILIES = (
    *(
        _extra_zeros("zero_inflated", base, _ZI)
        for base in (poisson, negbinomial, nbinom1, binomial, beta_binomial, beta)
    ),
    zero_one_inflated_beta,
    *(_extra_zeros("hurdle", base, _HU) for base in (poisson, negbinomial, gamma, lognormal)),
)
