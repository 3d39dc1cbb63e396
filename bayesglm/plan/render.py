"""A plan as a Stan program."""

from collections.abc import Iterator
from functools import reduce

from bayesglm.core import Design, Spec, Term
from bayesglm.plan import integrate
from bayesglm.plan.cells import find_cells
from bayesglm.plan.level_summaries import conditional_fragments
from bayesglm.plan.matrices import location_parts, stan_vectors
from bayesglm.plan.plan import Plan, textbook
from bayesglm.plan.sparse_columns import find_sparse_columns
from bayesglm.stan.program import Fragment, Program, assemble
from bayesglm.textbook import likelihood, predictors, priors
from bayesglm.textbook.parameters import declarations

_ONE_OF_SEVERAL = "The posterior has several peaks. This samples the one that own_peak names."


def textbook_program(spec: Spec, design: Design) -> Program:
    """The program that users see: no speed device, and its sizes and priors written as numbers."""
    return render(textbook(spec, design), shown=True)


def render(plan: Plan, shown: bool = False) -> Program:
    spec = plan.spec
    header = [
        *(f"Formula: {line}" for line in str(spec.formula).split("\n")),
        *(
            f"Family: {own.family_name}, with the {own.link_name} link"
            for own in spec.each_response
        ),
        *(["The likelihood is left out, to sample from the prior."] if spec.prior_only else []),
        *plan.notes,
        *([_ONE_OF_SEVERAL] if plan.share else []),
    ]
    return assemble(header, _fragments(plan, shown), shown)


def _fragments(plan: Plan, shown: bool) -> Iterator[Fragment]:
    spec, design = plan.spec, plan.design
    has_rows = not (spec.prior_only or plan.compressed or plan.stand_in)
    cells = list(find_cells(plan)) if has_rows and plan.whitening else []
    instead: dict[Term, list[str]] = {one.block: [one.summand] for one in cells}
    wide = list(find_sparse_columns(plan)) if has_rows and plan.whitening else []
    instead |= {one.term: [one.summand] for one in wide}
    if plan.integrated:
        instead[plan.integrated] = []
    if has_rows:
        yield from likelihood.response(spec, plan.family, design)
    if plan.whitening:
        yield plan.whitening.fragment()
    rows, smooths = design if has_rows else None, list(plan.trends.pulls if plan.trends else ())
    trends = list(predictors.terms(spec, smooths, rows, instead))
    trends += [fragment for block in smooths for fragment in conditional_fragments(plan, block)]
    trends += [plan.trends.fragment()] if plan.trends else []
    yield from declarations(spec, plan.layout, bool(plan.whitening), shown, trends)
    yield from predictors.terms(
        spec, (x for x in spec.components if x not in smooths), rows, instead
    )
    if plan.overlap:
        yield plan.overlap.fragment()
    yield priors.shown_priors(spec) if shown else priors.priors(spec)
    if plan.summaries or plan.compressed:
        yield from _coefficients(plan)
    for block in (block for block in plan.sampled if block not in smooths):
        conditional = block.id in plan.summaries
        yield from conditional_fragments(plan, block) if conditional else block.stan_effects()
    if has_rows:
        yield from (one.fragment() for one in cells)
        yield from (fragment for one in wide for fragment in one.fragments())
        yield from predictors.predictors(spec, instead)
    if plan.stand_in:
        yield from plan.stand_in.fragments(plan)
    elif plan.compressed:
        yield from integrate.compressed_likelihood(plan)
    elif plan.integrated:
        yield from integrate.row_likelihood(plan)
    elif has_rows:
        tuned = bool(plan.whitening)
        yield from likelihood.likelihood(spec, plan.family, design, tuned, plan.normalised)
    for part in spec.components if has_rows else ():
        yield from part.stan_density(spec, design)
    if plan.integrated:
        yield from integrate.integrated_fragments(plan)
    if plan.share:
        yield plan.share.fragment(plan.layout)


def _coefficients(plan: Plan) -> Iterator[Fragment]:
    parts = location_parts(plan.spec, plan.design.take(slice(1)))
    if parts:
        stacked = reduce("append_row({}, {})".format, stan_vectors(plan.spec, parts))
        size = sum(part.matrix.shape[1] for part in parts)
        yield Fragment("plan/coefficients", {"stacked": stacked}, {"C": size})
