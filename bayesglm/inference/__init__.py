"""From a model and its rows to draws, by NUTS or by a corrected Laplace approximation."""

from dataclasses import replace
from functools import partial

from bayesglm.inference import laplace, nuts
from bayesglm.inference.main_thread import on_main_thread
from bayesglm.inference.result import Result
from bayesglm.inference.settings import Settings
from bayesglm.plan import make_plan
from bayesglm.plan.render import render
from bayesglm.spec import Design, Spec
from bayesglm.stan.program import Program


def infer(spec: Spec, design: Design, settings: Settings) -> Result:
    """Fit `spec` to any of its rows. Nothing is learned again, and nothing is warned of."""
    settings = settings.seeded()
    settings.check_memory(spec)
    return on_main_thread(partial(_infer, spec, design, settings))


def program_for(spec: Spec, design: Design, reparameterize: bool) -> Program:
    """The program that `infer` would sample."""
    return on_main_thread(partial(_program_for, spec, design, reparameterize))


def _program_for(spec: Spec, design: Design, reparameterize: bool) -> Program:
    return render(make_plan(spec, design, reparameterize))


def _infer(spec: Spec, design: Design, settings: Settings) -> Result:
    if settings.algorithm == "sampling":
        return nuts.nuts(make_plan(spec, design, settings.reparameterize), settings)
    # The approximation lives in the planned program's coordinates.
    plan = make_plan(spec, design)
    try:
        return laplace.laplace(plan, settings)
    except laplace.Untrusted as reason:
        result = nuts.nuts(plan, settings)
        note = f"The Laplace approximation failed its check ({reason}), so NUTS ran instead."
        return replace(result, notes=(note, *result.notes))


__all__ = ["Result", "Settings", "infer", "program_for"]
