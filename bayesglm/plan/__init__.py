"""How Stan gets to the posterior. Every device here changes the program and never the posterior."""

from bayesglm.plan import collapse, integrate, pilot
from bayesglm.plan.mode import PilotFailed
from bayesglm.plan.plan import Plan, textbook
from bayesglm.spec import Design, Spec


def make_plan(spec: Spec, design: Design, reparameterize: bool = True) -> Plan:
    """The textbook plan, with every speed device that applies unless `reparameterize` is false."""
    plain = textbook(spec, design)
    if not reparameterize:
        return plain
    reduced = integrate.integrate(plain)
    for start in (reduced, plain) if reduced.integrated else (reduced,):
        try:
            plan = pilot.pilot(collapse.collapse(start))
        except PilotFailed as failure:
            reason = str(failure)
        else:
            if not plan.integrated or integrate.keeps_precision(plan):
                return plan
    return plain.noting(f"The pilot fit failed ({reason}), so this is the textbook program.")


__all__ = ["Plan", "make_plan"]
