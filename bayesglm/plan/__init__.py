"""How Stan gets to the posterior. Every device here changes the program and never the posterior."""

from collections.abc import Callable

from bayesglm.core import Design, Spec
from bayesglm.plan import collapse, integrate
from bayesglm.plan.logged import logged
from bayesglm.plan.mode import PilotFailed
from bayesglm.plan.peaks import find_peaks
from bayesglm.plan.plan import Plan, textbook


def make_plans(spec: Spec, design: Design, report: Callable[[], None] = lambda: None) -> list[Plan]:
    """For each peak of the posterior, the largest first, a plan with every device that applies.

    `report` is called as the work goes on.
    """
    plain = textbook(spec, design)
    reduced = integrate.integrate(logged(plain))
    for start in (reduced, plain) if reduced.integrated else (reduced,):
        try:
            plans = find_peaks(collapse.collapse(start), report)
        except PilotFailed as failure:
            reason = str(failure)
        else:
            if not start.integrated or integrate.keeps_precision(plans[0]):
                return plans
    return [plain.noting(f"The pilot fit failed ({reason}), so this is the textbook program.")]


def make_plan(spec: Spec, design: Design, reparameterize: bool = True) -> Plan:
    """The plan for the largest peak, or without `reparameterize` the textbook plan."""
    return make_plans(spec, design)[0] if reparameterize else textbook(spec, design)


__all__ = ["Plan", "make_plan", "make_plans"]
