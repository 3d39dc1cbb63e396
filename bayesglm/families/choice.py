"""A family as the user chose it: plain values, from which its functions are built."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple, Self

from bayesglm.errors import FormulaError, suggest
from bayesglm.families import get_family
from bayesglm.families.category_options import with_options
from bayesglm.families.family import Family, FamilyParameter
from bayesglm.families.links import LINKS, Link
from bayesglm.families.support import REAL


@dataclass(frozen=True)
class FamilyChoice:
    """It can be saved and sent to another process, which a `Family` cannot.

    `options` holds the further arguments of brms's call, such as `link_sigma`.
    """

    name: str = "gaussian"
    link: str | None = None
    options: Mapping[str, str] = field(default_factory=dict)

    def __str__(self) -> str:
        """R's call, which reads back as this choice."""
        given = {"link": self.link, **self.options}
        words = ", ".join(f"{key} = {_quoted(word)}" for key, word in given.items() if word)
        return f"{self.name}({words})" if words else self.name

    def build(self, levels: tuple[str, ...] = ()) -> Family:
        """The family, for the response's categories if it depends on them."""
        return with_options(get_family(self.name, levels), levels, self.options)

    def link_of(self, parameter: FamilyParameter) -> Link:
        """The link that was asked for, or else the parameter's default."""
        links = {link.name: link for link in parameter.links}
        name = self.link if parameter.is_main else self.options.get(f"link_{parameter.name}")
        if (chosen := next(iter(links)) if name is None else str(name).lower()) not in links:
            whose = "" if parameter.is_main else f" for {parameter.name}"
            hint = suggest(chosen, links, "links")
            raise FormulaError(
                f"the {self.name} family does not support the link {name!r}{whose}. {hint}"
            )
        return links[chosen]

    def for_formulas(self, titles: Collection[str], constants: Mapping[str, float | str]) -> Self:
        """The choice, once it is known which parameters have formulas and which are fixed."""
        for name, value in constants.items():
            if isinstance(value, str):
                raise FormulaError(
                    f"bf() fixes a parameter at a number, not at {name}={value!r}. Only a "
                    "mixture's parameters can be set equal to each other."
                )
        return self


def _quoted(word: str) -> str:
    return f"'{word}'" if '"' in word else f'"{word}"'


class Auxiliary(NamedTuple):
    """A quantity with a predictor of its own that the family's law does not take.

    It is a non-linear parameter, or the latent value of a column. `label` is the user's name.
    """

    name: str
    label: str
    role: Literal["nlpar", "latent"]
    link: str = "identity"


def with_auxiliaries(family: Family, auxiliaries: Sequence[Auxiliary]) -> Family:
    """They are listed among its parameters, and so get formulas, priors and names as those do."""
    more = (
        FamilyParameter(name, REAL, (LINKS[link],), "on its own scale", label=label, role=role)
        for name, label, role, link in auxiliaries
    )
    return replace(family, parameters=(*family.parameters, *more)) if auxiliaries else family
