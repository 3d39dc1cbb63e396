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
    try:
        return pilot.pilot(collapse.collapse(integrate.integrate(plain)))
    except PilotFailed as reason:
        return plain.noting(f"The pilot fit failed ({reason}), so this is the textbook program.")


__all__ = ["Plan", "make_plan"]
