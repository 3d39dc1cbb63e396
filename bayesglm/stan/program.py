"""Join fragments into one program."""

import re
import textwrap
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import jinja2

from bayesglm.stan.namespaces import Namespace, defined_functions

_SECTIONS = (
    "functions",
    "data",
    "parameters",
    "transformed_parameters",
    "model",
    "generated_quantities",
)
_LONGEST_COMMENT = 200


@dataclass(frozen=True, eq=False)
class Fragment:
    """A template, the values that fill it, and the Stan data that it declares.

    Each Jinja block of the template goes to the section of the same name. A block `outputs` defines
    variables that the model needs and a reader may want. A function appears once however often it
    is asked for. If it `is_early`, its `model` block goes among the transformed parameters.

    Every template also gets `shown`, and `size(name, count)` for a parameter's length: a number
    in a program that is shown, and else data, so that one compiled program serves any length.
    """

    template: str
    context: Mapping[str, Any] = field(default_factory=dict)
    data: Mapping[str, Any] = field(default_factory=dict)
    namespace: Namespace | None = None
    is_early: bool = False


@dataclass(frozen=True, eq=False)
class Program:
    """Stan code and its data. `parameters` names the variables that are sampled, in order."""

    code: str
    data: dict[str, Any]
    parameters: tuple[str, ...]

    @property
    def bare_code(self) -> str:
        """The code without comments, which is the same for all models of one shape."""
        lines = (line.partition("//")[0].strip() for line in self.code.split("\n"))
        return "\n".join(filter(None, lines)) + "\n"


def literal(number: float) -> str:
    """A number in Stan, to its last digit. Stan's integers have 32 bits."""
    return (
        str(int(number))
        if float(number).is_integer() and abs(number) < 1e9
        else repr(float(number))
    )


def comment(text: Any) -> str:
    """Text made safe for one line of a comment."""
    line = " ".join("".join(c if c.isprintable() else " " for c in str(text)).split())
    line = line.replace("*/", "* /").replace("/*", "/ *").replace("#", "# ").replace("\\", "/")
    return line if len(line) <= _LONGEST_COMMENT else line[: _LONGEST_COMMENT - 3] + "..."


@cache
def environment() -> jinja2.Environment:
    package = Path(__file__).parents[1]
    made = jinja2.Environment(
        # In a wheel the templates are inside the package, and in a checkout beside it.
        loader=jinja2.FileSystemLoader([package / "templates", package.parent / "templates"]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    made.filters["comment"] = comment
    return made


def assemble(header: Iterable[str], fragments: Iterable[Fragment], shown: bool = False) -> Program:
    """A program that is `shown` is for reading and editing. Any other is for speed."""
    sections: dict[str, list[str]] = {name: [] for name in _SECTIONS}
    # Only a transformed parameter is written out, and that is slow for many effects.
    places = {"outputs": "transformed_parameters" if shown else "model"}
    shared = {"shown": shown, "size": lambda name, count: count if shown else f"K_{name}"}
    data: dict[str, Any] = {}
    functions: dict[Namespace, set[str]] = {}
    for fragment in fragments:
        template = environment().get_template(fragment.template + ".stan.jinja")
        space, own = fragment.namespace, fragment.data
        for name, block in template.blocks.items():
            text = "".join(block(template.new_context({**shared, **fragment.context}))).strip("\n")
            if space and name == "functions":
                functions.setdefault(space, set()).update(defined_functions(text))
            if space:
                text = text if name == "functions" else space.variables(text)
                text = space.functions(text, functions.get(space, ()))
            if text and not (name == "functions" and text in sections[name]):
                is_moved = fragment.is_early and name == "model"
                sections["transformed_parameters" if is_moved else places.get(name, name)].append(
                    text
                )
        if space:
            own = {space.variables(name): values for name, values in own.items()}
        if repeated := data.keys() & own.keys():
            raise ValueError(f"{fragment.template} declares {sorted(repeated)} a second time")
        data |= own
    lines = [f"// {part}" for line in header for part in _wrapped(line)]
    for name, texts in sections.items():
        if texts:
            body = "".join(_gap(name, text) + text for text in texts).lstrip("\n")
            lines += ["", f"{name.replace('_', ' ')} {{", textwrap.indent(body, "  "), "}"]
    declared = re.findall(r"^[^/\n]* (\w+);", "\n".join(sections["parameters"]), re.MULTILINE)
    return Program("\n".join(lines) + "\n", data, tuple(declared))


def _gap(section: str, text: str) -> str:
    """A function, or a part of the model that has a heading, gets a blank line before it."""
    return "\n\n" if section == "functions" or (section == "model" and text[:2] == "//") else "\n"


def _wrapped(line: str) -> list[str]:
    parts = textwrap.wrap(line, 96, subsequent_indent="  ", break_on_hyphens=False)
    return [("  " if k else "") + comment(part) for k, part in enumerate(parts)]
