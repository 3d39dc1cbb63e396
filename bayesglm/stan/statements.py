"""Turn a family's terms and tails into Stan statements over sets of rows."""

from collections.abc import Iterator, Mapping
from string import Formatter
from typing import Any, NamedTuple

import numpy as np

from bayesglm.families.family import Rows, StanLaw, Support, Term
from bayesglm.spec import Design
from bayesglm.stan.program import Fragment

_LARGEST_INT = 2**31 - 1


class Variable(NamedTuple):
    """A Stan variable behind a placeholder, and the local vectors that it needs first."""

    name: str
    by_row: bool
    needs: tuple[tuple[str, str, str], ...] = ()


class Statement(NamedTuple):
    """What is added to the target: once, or in a `loop` over `rows` (all rows if None).

    With `tails`, `text` is the factor on the log chance of a range that has two ends.
    """

    text: str
    loop: bool = False
    rows: str | None = None
    tails: Mapping[str, str] | None = None


class Writer:
    """Collects the statements, with the data and the local variables that they use."""

    def __init__(
        self, law: StanLaw, design: Design, names: Mapping[str, Variable], normalised: bool
    ) -> None:
        self.law, self.design, self.names = law, design, names
        self.lp = "lp" if normalised else "lup"
        self.weighted = "weights" in design
        self.locals: dict[tuple[str, str, str], str] = {}
        self.statements: list[Statement] = []
        self.declared: dict[str, tuple[str, str]] = {}
        self.data: dict[str, Any] = {}

    def fragments(self) -> Iterator[Fragment]:
        for name, context in self.law.functions.items():
            if name in str(self.statements):
                yield Fragment(f"functions/{name}", context)
        parts = {"locals": self.locals, "statements": self.statements, "declared": self.declared}
        yield Fragment("likelihood", parts, self.data)

    def term(self, term: Term, within: Rows | None) -> None:
        """Add a term, for those of its rows that are `within`."""
        chosen = within & term.rows if within else term.rows
        mask = chosen.pick(self.design.columns) if chosen else np.ones(len(self.design), bool)
        if not mask.any():
            return
        if term.kind == "tally":
            self._tally(term, mask)
            return
        rows = self._row_set(chosen.name, chosen.about, mask) if chosen else None
        if term.kind == "single" or (term.kind == "density" and self.weighted):
            text, _ = self._fill(term.text, "[n]")
            text = f"weights[n] * ({text})" if self.weighted else text
            self.statements.append(Statement(text, True, rows))
            return
        at = f"[{rows}]" if rows else ""
        text, by_row = self._fill(term.text, at)
        if term.kind != "density" and by_row:
            text = f"dot_product(weights{at}, {text})" if self.weighted else f"sum({text})"
        elif term.kind != "density":
            count = f"sum(weights{at})" if self.weighted else _count(rows)
            text = f"{count} * ({text})"
        self.statements.append(Statement(text))

    def ranges(
        self, stem: str, sign: str, mask: np.ndarray, support: Support, **ends: np.ndarray
    ) -> None:
        """Add or subtract log P(low < Y <= high), leaving out an end that cuts nothing off."""
        top = min(support.upper, _LARGEST_INT) if support.whole else support.upper
        has_low = np.logical_or(ends["low"] > support.lower, support.contains(ends["low"]))
        has_high = ends["high"] < self.design.columns.get("trials", top)
        for side, own in (("above", ["low"]), ("below", ["high"]), ("between", ["low", "high"])):
            chosen = mask & (has_low == ("low" in own)) & (has_high == ("high" in own))
            if not chosen.any():
                continue
            values = {end: ends[end][chosen] for end in own}
            if support.whole:
                values = {end: np.floor(value).astype(int) for end, value in values.items()}
            about = f"that are {stem} to lie {side} {'two bounds' if len(own) == 2 else 'a bound'}"
            self._range(f"{stem}_{side}", about, sign, chosen, values)

    def _range(
        self, name: str, about: str, sign: str, mask: np.ndarray, ends: dict[str, np.ndarray]
    ) -> None:
        if self.law.log_zero and list(ends) == ["low"] and not ends["low"].any():
            above_zero = Term(f"{sign}log1m_exp({self.law.log_zero})", "each")
            self.term(above_zero, Rows(name, about, lambda _: mask))
            return
        rows = self._row_set(name, about, mask)
        for end, values in ends.items():
            type = "array[{}] int" if values.dtype.kind == "i" else "vector[{}]"
            self._declare(f"{name}_{end}", type.format(_count(rows)), f"their {end} ends", values)
        self.statements.append(self._log_chance(name, list(ends), sign, rows))

    def _log_chance(self, name: str, ends: list[str], sign: str, rows: str | None) -> Statement:
        law, factor = self.law, sign + "weights[n] * " * self.weighted
        if len(ends) == 2:
            tails = {
                f"{side}_{end}": self._fill(text, "[n]", y=f"{name}_{end}[{_place(rows)}]")[0]
                for side, text in (("below", law.lcdf), ("above", law.lccdf))
                for end in ends
            }
            return Statement(factor, True, rows, tails)
        text, y = law.lccdf if ends == ["low"] else law.lcdf, f"{name}_{ends[0]}"
        if law.tails_sum and not self.weighted:
            return Statement(sign + self._fill(text, f"[{rows}]" if rows else "", y=y)[0])
        return Statement(factor + self._fill(text, "[n]", y=f"{y}[{_place(rows)}]")[0], True, rows)

    def _tally(self, term: Term, mask: np.ndarray) -> None:
        values, which = np.unique(self.design["y"][mask], return_inverse=True)
        counts = np.bincount(which, self.design["weights"][mask] if self.weighted else None)
        self._declare("N_values", "int<lower=1>", "number of different responses", len(values))
        self._declare("y_values", "vector[N_values]", "those responses", values)
        self._declare("y_counts", "vector[N_values]", "how often each occurs", counts * 1.0)
        text, _ = self._fill(term.text, "", y_real="y_values")
        self.statements.append(Statement(f"dot_product(y_counts, {text})"))

    def _declare(self, name: str, type: str, about: str, value: Any) -> None:
        self.declared[name], self.data[name] = (type, about), value

    def _row_set(self, name: str, about: str, mask: np.ndarray) -> str | None:
        """The Stan array that lists the rows, or None if they are all the rows."""
        if mask.all():
            return None
        name, rows = f"rows_{name}", np.flatnonzero(mask) + 1
        self._declare(_count(name), "int<lower=1>", f"number of rows {about}", len(rows))
        self._declare(name, f"array[{_count(name)}] int", "which rows those are", rows)
        return name

    def _fill(self, text: str, at: str, **given: str) -> tuple[str, bool]:
        """The text with its placeholders subscripted, and whether any of them varies by row."""
        values, by_row = {"lp": self.lp} | given, False
        for _, key, _, _ in Formatter().parse(text):
            if key and key not in values:
                variable = self._variable(key.removesuffix("_real"))
                value = variable.name + at * variable.by_row
                is_array = key.endswith("_real") and at != "[n]"
                values[key] = f"to_vector({value})" if is_array else value
                by_row |= variable.by_row
        return text.format(**values), by_row

    def _variable(self, key: str) -> Variable:
        """What a placeholder stands for, after declaring the locals that it needs."""
        if key not in self.law.locals:
            self.locals |= dict.fromkeys(self.names[key].needs, "vector[N]")
            return self.names[key]
        formula, about = self.law.locals[key]
        value, by_row = self._fill(formula, "")
        self.locals[key, value, about] = "vector[N]" if by_row else "real"
        return Variable(key, by_row)


def _count(rows: str | None) -> str:
    return f"N_{rows}" if rows else "N"


def _place(rows: str | None) -> str:
    """A loop's counter, as the template names it."""
    return "k" if rows else "n"
