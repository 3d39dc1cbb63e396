"""Stand-ins for the likelihood, which take the rows out of a gradient's cost.

Unlike the other speed devices they are not exact, so every fit checks the one that it uses.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, cached_property, partial

import numpy as np

from bayesglm.core import Design, Spec
from bayesglm.plan import collapse, integrate, make_plans, pilot
from bayesglm.plan.logged import logged
from bayesglm.plan.mode import PilotFailed
from bayesglm.plan.plan import Plan, textbook
from bayesglm.plan.render import render
from bayesglm.plan.stand_ins import crossed, expansion, integrated_expansion, marginal
from bayesglm.plan.stand_ins.check import Check, Rejected
from bayesglm.plan.stand_ins.rows import has_plain_rows
from bayesglm.plan.starts import reasons

# An expansion is tried before quadrature for levels that are this few, and have this many rows.
_FEW_LEVELS, _LARGE_LEVEL = 500, 100
# A first pilot fit takes a sample of this many rows, or of this many for each effect.
_SAMPLE, _PER_EFFECT = 5000, 20

type _Maker = Callable[[], Plan | None]


class Planner:
    """The plans for a model, from the quickest to the surest. The work is done as it is needed."""

    def __init__(self, spec: Spec, design: Design, cores: int) -> None:
        self.design, self.plain, self.cores = design, logged(textbook(spec, design)), cores
        self.report: Callable[[], None] = lambda: None
        # Why each stand-in that was tried is not in use.
        self.rejections: list[str] = []
        self._makers = self._in_order()

    @cached_property
    def exact(self) -> list[Plan]:
        return make_plans(self.plain.spec, self.design, self.report)

    def next_plans(self, report: Callable[[], None]) -> list[Plan]:
        """A plan with the next stand-in that passes a trial, or else the exact plans."""
        self.report = report
        for make in self._makers:
            try:
                with np.errstate(all="ignore"):
                    if plan := make():
                        Check(plan, render(plan), self.cores).try_out()
                        return [plan]
            except Rejected as reason:
                self.rejections.append(str(reason))
            except (PilotFailed, np.linalg.LinAlgError):
                self.rejections.append("its pilot fit failed")
        return self.exact

    def _in_order(self) -> Iterator[_Maker]:
        if not (has_plain_rows(self.plain) and expansion.is_costly(self.plain)):
            return
        # Only the exact program is searched for several peaks.
        one_peak = not reasons(self.plain.spec)
        if integrate.is_one_sum_of_squares(self.plain):
            if one_peak and crossed.suits(self.plain):
                yield partial(crossed.integrate_both, self.plain, self.report)
            return
        plan = collapse.collapse(self.plain)
        effects = sum(block.size for block in plan.blocks)
        expansions: list[Callable[[Plan], Plan | None]] = []
        if expansion.is_worthwhile(plan):
            expansions.append(expansion.expand)
            if integrated_expansion.suits(plan):
                expansions.insert(0, lambda near: integrated_expansion.make(near, self.report))
        if one_peak and not integrate.is_normal(plan):
            quadrature, from_sample = list[_Maker](), list[_Maker]()
            if marginal.suits(plan):
                quadrature.append(lambda: marginal.marginalise(plan, self.cores, self.report))
            if len(plan.design) > 3 * (size := max(_SAMPLE, _PER_EFFECT * effects)):
                sampled = cache(partial(self._pilot_from_sample, plan, size))
                from_sample = [partial(_expanded, sampled, make) for make in expansions]
            few_and_large = effects < min(_FEW_LEVELS, len(plan.design) / _LARGE_LEVEL)
            yield from from_sample + quadrature if few_and_large else quadrature + from_sample
        yield from (partial(_expanded, self._exact_pilot, make) for make in expansions)

    def _pilot_from_sample(self, plan: Plan, size: int) -> Plan | None:
        """A sample's posterior covers the whole one, so the pilot climbs an expansion over it."""
        rows = np.random.default_rng(0).choice(len(plan.design), size, replace=False)
        near = pilot.pilot(replace(plan, design=plan.design.take(rows)), self.report)
        assert near.peak
        if not (wide := expansion.expand(replace(near, design=plan.design))):
            return None
        wide = replace(wide, notes=plan.notes)
        return pilot.pilot(wide, self.report, near.peak.centre, root=near.peak.root)

    def _exact_pilot(self) -> Plan | None:
        plan, *others = self.exact
        return plan if plan.peak and not (others or plan.integrated) else None


def _expanded(piloted: _Maker, make: Callable[[Plan], Plan | None]) -> Plan | None:
    return make(near) if (near := piloted()) else None
