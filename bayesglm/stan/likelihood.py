"""The likelihood: a family's terms, with weights, censoring and truncation applied once for all."""

from collections.abc import Iterator
from string import Formatter
from typing import Any, NamedTuple

import numpy as np

from bayesglm.families.family import Family, Setting, StanLaw, Term
from bayesglm.families.links import identity, log
from bayesglm.predict.likelihood import censoring, truncation
from bayesglm.spec import Design, Spec, suffix
from bayesglm.spec.rows import OBSERVED
from bayesglm.stan import series
from bayesglm.stan.program import Fragment


class Variable(NamedTuple):
    """A Stan variable behind a placeholder, and the local variables that it needs first."""

    name: str
    by_row: bool
    needs: tuple[tuple[str, str, str], ...] = ()


def variables(spec: Spec, design: Design) -> dict[str, Variable]:
    """What each placeholder of a family's terms stands for."""
    found = {"y": Variable("y", True), "trials": Variable("trials", True)}
    found["thresholds"] = Variable("thresholds", False)
    for parameter in spec.family.parameters:
        name = parameter.name
        variable = Variable(name, False)
        scaled = parameter.per_exposure and "rate" in design
        if name in spec.predictors:
            link, variable = spec.link(name), Variable("eta" + suffix(name), True)
            if scaled and link is log:
                variable, scaled = (
                    _derived(variable, f"log_{name}", "{} + log(rate)", "with the exposure"),
                    False,
                )
            if name == "mu":
                found["eta"] = variable
            if link.stan != identity.stan:
                variable = _derived(variable, name, link.stan, parameter.about)
        if scaled:
            variable = _derived(variable, f"{name}_total", "{} .* rate", "times the exposure")
        if name == "sigma" and "se" in design:
            total = _derived(
                variable, "sigma_total", "sqrt(square({}) + square(se))", "with the known error"
            )
            variable = Variable("se", True) if spec.fixed.get(name) == 0 else total
        found[name] = variable
    return found


def _derived(source: Variable, name: str, formula: str, about: str) -> Variable:
    return Variable(name, True, (*source.needs, (name, formula.format(source.name), about)))


def response(spec: Spec, family: Family, design: Design) -> Fragment:
    """The rows' response and additions."""
    whole = family.support.whole
    data: dict[str, Any] = {"N": len(design), "y": design["y"].astype(int if whole else float)}
    data |= {name: design[name] for name in ("weights", "se", "rate") if name in design}
    if "trials" in design:
        data["trials"] = design["trials"].astype(int)
    fixed = {name: value for name, value in spec.fixed.items() if (name, value) != ("sigma", 0)}
    context = {"whole": whole, "response": spec.formula.response, "has": data, "fixed": fixed}
    return Fragment("response", context, data | fixed)


def likelihood(
    spec: Spec, family: Family, design: Design, tuned: bool, normalised: bool
) -> Iterator[Fragment]:
    """`tuned` lets the family use its quickest form. `normalised` keeps the constants."""
    names = variables(spec, design)
    link = spec.link("mu") if "mu" in spec.predictors else None
    if "rate" in design and link is not log:
        link = None
    shared = frozenset(name for name, variable in names.items() if tuned and not variable.by_row)
    law = family.stan(Setting(link, shared))
    writer = _Writer(family, design, names, normalised)
    if structure := spec.autocorrelation:
        yield from series.series(structure, design)
        mu, sigma = names["mu"], names["sigma"]
        new = series.standardised(structure, f"y - {mu.name}", sigma.name)
        needs = (*mu.needs, *sigma.needs, ("innovation", new, "what the past does not predict"))
        names |= {
            "y": Variable("innovation", True, needs),
            "mu": Variable("0", False),
            "sigma": Variable("1", False),
        }
        writer.add("-" + series.log_scale(structure, sigma.name, sigma.by_row, False))
    observed = design["cens"] == OBSERVED if "cens" in design else None
    for term in law.terms:
        if normalised or term.kind != "constant":
            writer.term(term, observed)
    low, high = (np.broadcast_to(end, len(design)) for end in truncation(design.columns))
    if "lb" in design:
        # Just below the bound matters only where the bound itself has mass.
        atom = family.support.whole | (design["lb"] == family.support.lower)
        low = np.where(atom, low, design["lb"])
        writer.ranges(law, "truncated", np.ones(len(design), dtype=bool), low, high, "-")
    if observed is not None:
        start, end = censoring(design.columns)
        writer.ranges(law, "censored", ~observed, np.maximum(low, start), np.minimum(high, end), "")
    yield from (Fragment(f"functions/{name}", context) for name, context in law.functions.items())
    yield writer.fragment()


class _Writer:
    def __init__(
        self, family: Family, design: Design, names: dict[str, Variable], normalised: bool
    ) -> None:
        self.family, self.design, self.names = family, design, names
        self.lp = "lp" if normalised else "lup"
        self.weighted = "weights" in design
        self.locals: dict[tuple[str, str, str], None] = {}
        self.statements: list[dict[str, str | None]] = []
        self.declared: dict[str, tuple[str, str]] = {}
        self.data: dict[str, Any] = {}

    def fragment(self) -> Fragment:
        context = {"locals": self.locals, "statements": self.statements, "declared": self.declared}
        return Fragment("likelihood", context, self.data)

    def declare(self, name: str, type: str, about: str, value: Any) -> None:
        self.declared[name], self.data[name] = (type, about), value

    def row_set(self, name: str, about: str, mask: np.ndarray) -> str:
        name = f"rows_{name}"
        self.declare(f"N_{name}", "int<lower=1>", f"number of rows {about}", int(mask.sum()))
        self.declare(name, f"array[N_{name}] int", "which rows those are", np.flatnonzero(mask) + 1)
        return name

    def add(self, text: str, loop: bool = False, rows: str | None = None) -> None:
        self.statements.append(
            {"text": text, "count": (f"N_{rows}" if rows else "N") if loop else None, "rows": rows}
        )

    def fill(self, text: str, at: str, **given: str) -> tuple[str, bool]:
        """The text with its placeholders subscripted, and whether any of them varies by row."""
        values, by_row = {"lp": self.lp} | given, False
        for _, key, _, _ in Formatter().parse(text):
            if key and key not in values:
                variable = self.names[key.removesuffix("_real")]
                self.locals |= dict.fromkeys(variable.needs)
                value = variable.name + at * variable.by_row
                values[key] = f"to_vector({value})" if key.endswith("_real") else value
                by_row |= variable.by_row
        return text.format(**values), by_row

    def term(self, term: Term, observed: np.ndarray | None) -> None:
        mask = np.ones(len(self.design), dtype=bool) if observed is None else observed
        parts = [] if observed is None else [("observed", "that are not censored")]
        if term.rows:
            mask = mask & term.rows.pick(self.design.columns)
            parts.append((term.rows.name, term.rows.about))
        if not mask.any():
            return
        if term.kind == "tally":
            self.tally(term, mask)
            return
        rows = None
        if parts:
            names, abouts = zip(*parts, strict=True)
            rows = self.row_set("_".join(names), " and ".join(abouts), mask)
        if term.kind == "single" or (term.kind == "density" and self.weighted):
            self.add("weights[n] * " * self.weighted + self.fill(term.text, "[n]")[0], True, rows)
            return
        at = f"[{rows}]" if rows else ""
        text, by_row = self.fill(term.text, at)
        if term.kind == "density":
            self.add(text)
        elif by_row:
            self.add(f"dot_product(weights{at}, {text})" if self.weighted else f"sum({text})")
        else:
            count = f"sum(weights{at})" if self.weighted else f"N_{rows}" if rows else "N"
            self.add(f"{count} * ({text})")

    def tally(self, term: Term, mask: np.ndarray) -> None:
        values, which = np.unique(self.design["y"][mask], return_inverse=True)
        counts = np.bincount(which, self.design["weights"][mask] if self.weighted else None)
        self.declare("N_values", "int<lower=1>", "number of different responses", len(values))
        self.declare("y_values", "vector[N_values]", "those responses", values)
        self.declare("y_counts", "vector[N_values]", "how often each occurs", counts * 1.0)
        self.add(f"dot_product(y_counts, {self.fill(term.text, '', y_real='y_values')[0]})")

    def ranges(
        self,
        law: StanLaw,
        stem: str,
        mask: np.ndarray,
        low: np.ndarray,
        high: np.ndarray,
        sign: str,
    ) -> None:
        """Add or subtract log P(low < Y <= high), leaving out an end that cuts nothing off."""
        support = self.family.support
        has_low = (low >= support.lower) if support.closed[0] else (low > support.lower)
        has_high = high < self.design.columns.get("trials", support.upper)
        for side, ends in (
            ("above", {"low": low}),
            ("below", {"high": high}),
            ("between", {"low": low, "high": high}),
        ):
            chosen = mask & (has_low == ("low" in ends)) & (has_high == ("high" in ends))
            if not chosen.any():
                continue
            rows = self.row_set(f"{stem}_{side}", f"that are {stem} to lie {side} a bound", chosen)
            type = f"array[N_{rows}] int" if support.whole else f"vector[N_{rows}]"
            tails = {}
            for end, values in ends.items():
                name, values = f"{stem}_{side}_{end}", values[chosen]
                self.declare(
                    name,
                    type,
                    f"their {end} ends",
                    np.floor(values).astype(int) if support.whole else values,
                )
                tails[end] = [
                    self.fill(text, "[n]", y=f"{name}[k]")[0] for text in (law.lcdf, law.lccdf)
                ]
            self.add(sign + "weights[n] * " * self.weighted + _log_chance(tails), True, rows)


def _log_chance(tails: dict[str, list[str]]) -> str:
    if len(tails) == 1:
        return tails["low"][1] if "low" in tails else tails["high"][0]
    (below_low, above_low), (below_high, above_high) = tails["low"], tails["high"]
    # Whichever tail the range is in keeps its precision.
    return (
        f"({below_low} < -0.7\n    ? log_diff_exp({below_high}, {below_low})"
        f"\n    : log_diff_exp({above_low}, {above_high}))"
    )
