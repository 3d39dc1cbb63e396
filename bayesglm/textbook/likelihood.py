"""The likelihood: a family's terms, wrapped by the response's additions."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import reduce
from operator import and_
from typing import Any

from bayesglm.additions import additions_in
from bayesglm.core import Design, Spec, suffix
from bayesglm.families.family import Family
from bayesglm.families.links import identity, logit
from bayesglm.families.stan_laws import StanContext
from bayesglm.stan.program import Fragment
from bayesglm.stan.variables import StanVariable
from bayesglm.textbook.statements import Statement, Writer


def variables(spec: Spec, design: Design) -> dict[str, StanVariable]:
    """What each placeholder of a family's terms stands for."""
    found = {"y": StanVariable("y", True)} | {
        name: StanVariable(name, False) for name in spec.family_inputs
    }
    for part in spec.components:
        part.family_variables(found)
    for parameter in spec.family.parameters:
        if (name := parameter.name) in _left_out(spec):
            continue
        found[name] = StanVariable(name, False)
        if name in spec.predictors:
            link, eta = spec.link(name), StanVariable("eta" + suffix(name), True)
            is_eta = link.stan == identity.stan
            found[name] = eta if is_eta else eta.derived(name, link.stan, parameter.about)
            found[eta.name] = eta
    for addition in additions_in(design):
        addition.stan_values(found, spec)
    return found


def _left_out(spec: Spec) -> list[str]:
    """The family parameters that are held at their neutral values."""
    held = (one for one in spec.family.parameters if one.name in spec.fixed)
    return [one.name for one in held if spec.fixed[one.name] == one.neutral]


def response(spec: Spec, family: Family, design: Design) -> Iterator[Fragment]:
    """The rows' responses and additions."""
    yield Fragment("textbook/rows", data={"N": len(design)})
    if spec.responses:
        yield from _for_each(spec, design, lambda own, rows: _response(own, own.family, rows))
    else:
        yield from _response(spec, family, design)


def _for_each(
    spec: Spec, design: Design, fragments: Callable[[Spec, Design], Iterator[Fragment]]
) -> Iterator[Fragment]:
    for one in spec.responses:
        for fragment in fragments(one.spec, one.design(design)):
            yield replace(fragment, namespace=one.namespace)


def _response(spec: Spec, family: Family, design: Design) -> Iterator[Fragment]:
    whole = family.support.whole
    data: dict[str, Any] = {"y": design["y"].astype(int if whole else float)}
    # A known error alone takes the place of sigma.
    fixed = {name: value for name, value in spec.fixed.items() if (name, value) != ("sigma", 0)}
    fixed = {name: value for name, value in fixed.items() if name not in _left_out(spec)}
    width = len(spec.levels) if family.is_vector else 0
    context = {"whole": whole, "width": width, "response": spec.formula.response, "fixed": fixed}
    yield Fragment("textbook/response", context, data | fixed)
    for addition in additions_in(design):
        yield from addition.stan_data(design)


def likelihood(
    spec: Spec, family: Family, design: Design, tuned: bool, normalised: bool
) -> Iterator[Fragment]:
    """`tuned` lets the family use its quickest form. `normalised` keeps the constants."""
    if spec.rescor:  # Their joint law comes with the other components' densities.
        return _for_each(spec, design, _residual)
    if spec.responses:
        return _for_each(
            spec, design, lambda own, rows: likelihood(own, own.family, rows, tuned, normalised)
        )
    # What is constant for an observed response is not so for a latent one.
    return _of_family(spec, family, design, tuned, normalised or "latent" in spec.predictors)


def _residual(spec: Spec, design: Design) -> Iterator[Fragment]:
    y, mu, sigma = map(variables(spec, design).__getitem__, ("y", "mu", "sigma"))
    context = {
        "response": spec.formula.response,
        "locals": dict.fromkeys((*y.needs, *mu.needs, *sigma.needs)),
        "residual": standardised(spec, design, f"{y.name} - {mu.name}", sigma),
        "log_scale": log_scale(spec, design, sigma),
    }
    yield Fragment("textbook/residual", context)


def _of_family(
    spec: Spec, family: Family, design: Design, tuned: bool, normalised: bool
) -> Iterator[Fragment]:
    names, additions = variables(spec, design), additions_in(design)
    law = family.stan(
        StanContext(
            link=spec.link("mu") if "eta" in names else None,
            tuned=tuned,
            shared=frozenset(name for name, one in names.items() if tuned and not one.by_row),
            weighted="weights" in design,
            categories=len(spec.levels),
            truncated="lb" in design,
            log_odds=frozenset(dpar for dpar in spec.predictors if spec.link(dpar) is logit),
            given=frozenset(names),
        )
    )
    writer = Writer(law, design, names | _innovations(spec, design, names), normalised)
    if spec.residuals:
        writer.statements.append(Statement(f"-{log_scale(spec, design, names['sigma'])}"))
        writer.statements += map(Statement, spec.residuals.stan_statements(spec, design))
    subsets = [rows for addition in additions if (rows := addition.stan_rows(design))]
    within = reduce(and_, subsets) if subsets else None
    for name, (terms, about) in law.by_row.items():
        writer.row_sums(name, terms, about, within)
    for term in law.terms:
        if normalised or term.kind != "constant":
            writer.term(term, within)
    for addition in additions:
        addition.stan_statements(writer, family)
    yield from writer.fragments()


def standardised(spec: Spec, design: Design, residual: str, sigma: StanVariable) -> str:
    """Stan for a residual's independent part, in units of its own sd."""
    if spec.residuals:
        return spec.residuals.stan_innovations(design, residual, sigma.name)
    return f"({residual}) ./ {sigma.name}"


def log_scale(spec: Spec, design: Design, sigma: StanVariable) -> str:
    """Stan for the sum of the logs of those sds."""
    weighted, logs = "weights" in design, f"log({sigma.name})"
    if sigma.by_row:
        text = f"dot_product(weights, {logs})" if weighted else f"sum({logs})"
    else:
        text = f"{'sum(weights)' if weighted else 'N'} * {logs}"
    spread = spec.residuals and spec.residuals.stan_log_spread(design)
    return f"({text} + {spread})" if spread else text


def _innovations(
    spec: Spec, design: Design, names: dict[str, StanVariable]
) -> dict[str, StanVariable]:
    """With correlated residuals, the family describes their standardised innovations."""
    if not spec.residuals:
        return {}
    mu, sigma = names["mu"], names["sigma"]
    new = standardised(spec, design, f"y - {mu.name}", sigma)
    needs = (*mu.needs, *sigma.needs, ("innovation", new, "what the past does not predict"))
    innovation = StanVariable("innovation", True, needs)
    standard = {"y": innovation, "mu": StanVariable("0", False), "sigma": StanVariable("1", False)}
    return standard | spec.residuals.stan_variables(spec, innovation)
