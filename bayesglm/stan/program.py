"""Join fragments into one program."""

import re
import textwrap
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import jinja2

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

    Each Jinja block of the template goes to the section of the same name. A fragment with no
    data, such as a function, appears once however often it is asked for.
    """

    template: str
    context: Mapping[str, Any] = field(default_factory=dict)
    data: Mapping[str, Any] = field(default_factory=dict)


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


def assemble(header: Iterable[str], fragments: Iterable[Fragment]) -> Program:
    sections: dict[str, list[str]] = {name: [] for name in _SECTIONS}
    data: dict[str, Any] = {}
    for fragment in fragments:
        template = environment().get_template(fragment.template + ".stan.jinja")
        for name, block in template.blocks.items():
            text = "".join(block(template.new_context(dict(fragment.context)))).strip("\n")
            if text and text not in sections[name]:
                sections[name].append(text)
        data |= fragment.data
    lines = [f"// {part}" for line in header for part in _wrapped(line)]
    for name, texts in sections.items():
        if texts:
            body = ("\n\n" if name in ("functions", "model") else "\n").join(texts)
            lines += ["", f"{name.replace('_', ' ')} {{", textwrap.indent(body, "  "), "}"]
    declared = re.findall(r"^[^/\n]* (\w+);", "\n".join(sections["parameters"]), re.MULTILINE)
    return Program("\n".join(lines) + "\n", data, tuple(declared))


def _wrapped(line: str) -> list[str]:
    parts = textwrap.wrap(line, 96, subsequent_indent="  ", break_on_hyphens=False)
    return ["  " * (k > 0) + comment(part) for k, part in enumerate(parts)]
