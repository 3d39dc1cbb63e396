"""Fragments for the linear predictors."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from bayesglm.core import Design, Spec, Term, suffix
from bayesglm.core.components import Component
from bayesglm.stan.program import Fragment


def terms(
    spec: Spec, parts: Iterable[Component], rows: Design | None, without: Collection[Term]
) -> Iterator[Fragment]:
    """What each of `parts` declares. The terms in `without` get no rows."""
    for part in parts:
        yield from part.stan(spec, None if part in without else rows)


def predictors(spec: Spec, instead: Mapping[Term, Sequence[str]]) -> Iterator[Fragment]:
    """`eta` for each parameter that has a formula. Some terms have other summands `instead`."""
    scalars = {parameter.name for parameter in spec.parameters if parameter.kind == "real"}
    for dpar in spec.reads:
        own = (term for term in spec.terms if dpar in term.dpars)
        summands = [text for term in own for text in instead.get(term, term.expression(dpar))]
        if scalars.issuperset(summands):
            summands = [f"rep_vector({' + '.join(summands) or 0}, N)"]
        title = spec.family.parameter(dpar).title
        context = {"suffix": suffix(dpar), "dpar": title, "terms": summands}
        yield Fragment("textbook/predictor", context)
