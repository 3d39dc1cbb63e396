"""The registry of families."""

from functools import lru_cache

from bayesglm.errors import FormulaError, suggest
from bayesglm.families import categories, continuous, counts, mixtures, positive, proportions
from bayesglm.families.family import Family

FAMILIES = {
    family.name: family
    for module in (continuous, positive, counts, proportions, mixtures, categories)
    for family in module.FAMILIES
}


@lru_cache(maxsize=128)
def get_family(name: str, levels: tuple[str, ...] = ()) -> Family:
    """A family by brms's name, made for the response's categories if it depends on them."""
    family = FAMILIES.get(name.strip().lower().removesuffix("()"))
    if family is None:
        raise FormulaError(
            f"the family {name!r} is not supported. {suggest(name, FAMILIES, 'families')}"
        )
    return family.for_levels(levels) if levels and family.for_levels else family
