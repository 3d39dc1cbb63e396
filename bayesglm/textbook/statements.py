"""Turn a family's terms and tails into Stan statements over sets of rows."""

from collections.abc import Iterable, Iterator, Mapping
from string import Formatter
from typing import Any, NamedTuple

import numpy as np

from bayesglm.core import Design
from bayesglm.errors import FormulaError
from bayesglm.families.stan_laws import RowSet, StanLaw, StanTerm
from bayesglm.families.support import Support
from bayesglm.stan.functions import functions_called
from bayesglm.stan.program import Fragment
from bayesglm.stan.variables import StanVariable

_LARGEST_INT = 2**31 - 1
# Beyond this, a loop over rows within a branch may be more than stanli can hold.
_MANY_ROWS = 500
_ENDS = {"above": ("low",), "below": ("high",), "between": ("low", "high")}


class Statement(NamedTuple):
    """What is added to the target: once, or in a `loop` over `rows` (all rows if None).

    With `tails`, `text` is the factor on the log chance of a range that has two ends. `into`
    is a vector, or its element, that takes the place of the target.
    """

    text: str
    loop: bool = False
    rows: str | None = None
    tails: Mapping[str, str] | None = None
    into: str = "target"


class Writer:
    """Collects the statements, with the data and the local variables that they use."""

    def __init__(
        self, law: StanLaw, design: Design, names: Mapping[str, StanVariable], normalised: bool
    ) -> None:
        self.law, self.design, self.names = law, design, names
        self.lp = "lp" if normalised else "lup"
        self.weighted = "weights" in design
        self.locals: dict[tuple[str, str, str], str] = {}
        self.statements: list[Statement] = []
        self.declared: dict[str, tuple[str, str]] = {}
        self.data: dict[str, Any] = {}
        self.many_rows = False

    def fragments(self) -> Iterator[Fragment]:
        code = str((self.locals, self.statements))
        if self.law.source:
            yield Fragment("textbook/own_functions", {"source": self.law.source})
        yield from functions_called(code, self.law.functions, self.many_rows)
        parts = {"locals": self.locals, "statements": self.statements, "declared": self.declared}
        yield Fragment("textbook/likelihood", parts, self.data)

    def term(self, term: StanTerm, within: RowSet | None) -> None:
        """Add a term, for those of its rows that are `within`."""
        chosen, mask = self._rows_of(term, within)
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

    def row_sums(
        self, name: str, terms: Iterable[StanTerm], about: str, within: RowSet | None
    ) -> None:
        """Make the placeholder `name` a vector, with each row's sum of these terms."""
        self.locals[name, "rep_vector(0, N)", about] = "vector[N]"
        self.names = {**self.names, name: StanVariable(name, True)}
        for term in terms:
            chosen, mask = self._rows_of(term, within)
            if mask.any():
                rows = self._row_set(chosen.name, chosen.about, mask) if chosen else None
                loop = term.kind in ("single", "density")
                at = "[n]" if loop else f"[{rows}]" if rows else ""
                text, _ = self._fill(term.text, at)
                self.statements.append(Statement(text, loop, rows, into=name + at))

    def ranges(
        self, stem: str, sign: str, mask: np.ndarray, support: Support, **ends: np.ndarray
    ) -> None:
        """Add or subtract log P(low < Y <= high), leaving out an end that cuts nothing off."""
        if self.law.own_ranges:
            return
        law, sides = self.law, self._sides(support, ends)
        if not law.lcdf and any((chosen & mask).any() for chosen in sides.values()):
            raise FormulaError(
                "cens() and trunc() need a family with a cdf. For your own, add an _lcdf. "
                "For a mixture, every component needs one, and the same range of responses."
            )
        if support.whole:
            ends = {end: np.floor(y.clip(-1, _LARGEST_INT)).astype(int) for end, y in ends.items()}
        if mixed := law.mixed:
            # The extra masses would swamp a small chance, so a range without them avoids them.
            plain = mask & (sides["between"] | (sides["above"] & (not support.closed[1])))
            rows = RowSet(f"{stem}_plain", f"that are {stem} to leave out 0", lambda _: plain)
            self.term(StanTerm(f"{sign}({mixed.factor.text})", mixed.factor.kind), rows)
            for side, chosen in self._sides(mixed.support, ends).items():
                self._range(mixed.law, f"{stem}_plain", side, sign, chosen & plain, ends)
            mask = mask & ~plain
        for side, chosen in sides.items():
            self._range(law, stem, side, sign, chosen & mask, ends)

    def _rows_of(self, term: StanTerm, within: RowSet | None) -> tuple[RowSet | None, np.ndarray]:
        chosen = within & term.rows if within else term.rows
        mask = chosen.pick(self.design.columns) if chosen else np.ones(len(self.design), bool)
        return chosen, mask

    def _sides(self, support: Support, ends: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """The rows that lie above a bound, below one, and between two."""
        top = min(support.upper, _LARGEST_INT) if support.whole else support.upper
        has_low = np.logical_or(ends["low"] > support.lower, support.contains(ends["low"]))
        has_high = ends["high"] < self.design.columns.get("trials", top)
        return {
            side: (has_low == ("low" in own)) & (has_high == ("high" in own))
            for side, own in _ENDS.items()
        }

    def _range(
        self,
        law: StanLaw,
        stem: str,
        side: str,
        sign: str,
        mask: np.ndarray,
        ends: Mapping[str, np.ndarray],
    ) -> None:
        if law.between and (side == "between" or (side == "below" and not law.summed_tails)):
            short = mask & (ends["high"] - ends["low"] <= law.longest_sum)
            self._summed_counts(law, f"{stem}_{side}_few", sign, short, ends)
            mask = mask & ~short
        if not mask.any():
            return
        name, bounds = f"{stem}_{side}", {end: ends[end][mask] for end in _ENDS[side]}
        about = f"that lie {side} {'two bounds' if side == 'between' else 'a bound'}"
        if law.log_zero and side == "above" and not bounds["low"].any():
            above_zero = StanTerm(f"{sign}log1m_exp({law.log_zero})", "each")
            self.term(above_zero, RowSet(name, about, lambda _: mask))
            return
        rows = self._row_set(name, about, mask)
        summed = None if self.weighted or side == "between" else law.summed_tails
        if summed and "trials" in self.design:
            # stanli cannot index a selection of integers within a branch, so they are data.
            trials = self.design["trials"][mask].astype(int)
            self._declare(f"{name}_trials", f"array[{_count(rows)}] int", "their trials", trials)
            if side == "above":
                bounds = {"failures": trials - bounds["low"] - 1}
        for end, values in bounds.items():
            type = "array[{}] int" if values.dtype.kind == "i" else "vector[{}]"
            self._declare(f"{name}_{end}", type.format(_count(rows)), f"their {end} ends", values)
        if summed:
            (end,) = bounds
            self.many_rows |= bool(mask.sum() > _MANY_ROWS)
            given = {"y": f"{name}_{end}", "trials": f"{name}_trials"}
            text, _ = self._fill(summed[side == "above"], f"[{rows}]" if rows else "", **given)
            self.statements.append(Statement(sign + text))
        else:
            self.statements.append(self._row_by_row(law, name, side, sign, rows))

    def _summed_counts(
        self, law: StanLaw, name: str, sign: str, mask: np.ndarray, ends: Mapping[str, np.ndarray]
    ) -> None:
        if not mask.any():
            return
        rows = self._row_set(name, "that lie among a few counts", mask)
        counts = {"first": ends["low"][mask] + 1, "last": ends["high"][mask]}
        for end, values in counts.items():
            self._declare(f"{name}_{end}", f"array[{_count(rows)}] int", f"their {end}", values)
        given = {end: f"{name}_{end}[{_place(rows)}]" for end in counts}
        text, _ = self._fill(law.between, "[n]", **given)
        self.statements.append(Statement(self._factor(sign) + text, True, rows))

    def _factor(self, sign: str) -> str:
        return f"{sign}weights[n] * " if self.weighted else sign

    def _row_by_row(
        self, law: StanLaw, name: str, side: str, sign: str, rows: str | None
    ) -> Statement:
        factor = self._factor(sign)
        ends = {end: f"{name}_{end}[{_place(rows)}]" for end in _ENDS[side]}
        if side == "between":
            tails = {
                f"{tail}_{end}": self._fill(text, "[n]", y=y)[0]
                for tail, text in (("below", law.lcdf), ("above", law.lccdf))
                for end, y in ends.items()
            }
            return Statement(factor, True, rows, tails)
        (y,) = ends.values()
        text = law.lccdf if side == "above" else law.lcdf
        return Statement(factor + self._fill(text, "[n]", y=y)[0], True, rows)

    def _tally(self, term: StanTerm, mask: np.ndarray) -> None:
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
                value = variable.name + at if variable.by_row else variable.name
                is_array = key.endswith("_real") and at != "[n]"
                values[key] = f"to_vector({value})" if is_array else value
                by_row |= variable.by_row
        return text.format(**values), by_row

    def _variable(self, key: str) -> StanVariable:
        """What a placeholder stands for, after declaring the locals that it needs."""
        if key not in self.law.locals:
            self.locals |= dict.fromkeys(self.names[key].needs, "vector[N]")
            return self.names[key]
        formula, about = self.law.locals[key]
        value, by_row = self._fill(formula, "")
        self.locals[key, value, about] = "vector[N]" if by_row else "real"
        return StanVariable(key, by_row)


def _count(rows: str | None) -> str:
    return f"N_{rows}" if rows else "N"


def _place(rows: str | None) -> str:
    """A loop's counter, as the template names it."""
    return "k" if rows else "n"
