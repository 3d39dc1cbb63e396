"""Speed device: a lognormal response is gaussian in its log, and so gets that family's devices."""

from dataclasses import replace

import numpy as np

from bayesglm.additions import additions_in
from bayesglm.families import get_family
from bayesglm.plan.derivatives import are_coupled
from bayesglm.plan.plan import Plan


def logged(plan: Plan) -> Plan:
    """Its log-likelihood differs by a constant, `log_jacobian`, so the posterior is unchanged."""
    if not _is_lognormal(plan):
        return plan
    design = replace(plan.design, columns={**plan.design.columns, "y": np.log(plan.design["y"])})
    note = "Here y is the log of the response, which is gaussian."
    return plan.noting(note, design=design, family=get_family("gaussian"))


def log_jacobian(plan: Plan) -> float:
    """The plan's log-likelihood, minus that of the plan once it is `logged`."""
    return -float(plan.design.weights @ np.log(plan.design["y"])) if _is_lognormal(plan) else 0.0


def _is_lognormal(plan: Plan) -> bool:
    kept = all(addition.keeps_normal for addition in additions_in(plan.design))
    plain = kept and not (plan.spec.prior_only or are_coupled(plan.spec))
    return plain and plan.family is get_family("lognormal")
