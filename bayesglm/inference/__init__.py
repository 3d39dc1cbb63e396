"""From a model and its rows to draws, by NUTS or by a corrected Laplace approximation."""

from bayesglm.inference.result import Result
from bayesglm.inference.settings import Settings
from bayesglm.plan import make_plan
from bayesglm.spec import Design, Spec


def infer(spec: Spec, design: Design, settings: Settings) -> Result:
    """Fit `spec` to any of its rows. Nothing is learned again, and nothing is warned of."""
    from bayesglm.inference.nuts import nuts

    settings = settings.seeded()
    settings.check_memory(spec)
    return nuts(make_plan(spec, design, settings.reparameterize), settings)


__all__ = ["Result", "Settings", "infer"]
