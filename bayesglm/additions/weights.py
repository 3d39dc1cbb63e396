"""`weights(w)`: how many times each row's log-likelihood counts."""

from collections.abc import Iterator

import numpy as np

from bayesglm.additions.addition import Addition, Arrays, Rule, check, column
from bayesglm.core import Design
from bayesglm.families.family import Family
from bayesglm.families.laws import Law
from bayesglm.families.stan_laws import RowSet
from bayesglm.formula.nodes import Call, Constant
from bayesglm.formula.scope import Scope, flag
from bayesglm.stan.program import Fragment


class Weights(Addition):
    """Every statement of the likelihood is written with its weights, by `Writer`."""

    name, arrays = "weights", ("weights",)
    of_the_observation = keeps_normal = keeps_squares = True

    def suits(self, family: Family) -> bool:
        return True

    def read(self, scope: Scope, call: Call) -> Arrays:
        args = call.bind("x", "scale")
        weights = scope.vector(args["x"])
        check(scope, args["x"], weights, Rule(weights >= 0, "weights cannot be negative"))
        if flag(args.get("scale", Constant(False))):
            mean = weights.sum() / max(np.count_nonzero(weights), 1)
            weights = weights / scope.remember("mean weight", lambda: float(mean) or 1.0)
        return {"weights": weights}

    def log_lik(self, terms: np.ndarray, law: Law, design: Design) -> np.ndarray:
        return np.where(design["weights"] > 0, design["weights"] * terms, 0.0)

    def stan_data(self, design: Design) -> Iterator[Fragment]:
        about = "how many times each row counts"
        yield column("weights", "vector<lower=0>[N]", about, design["weights"])

    def stan_rows(self, design: Design) -> RowSet | None:
        # A row with no weight is left out, since 0 times an impossible row's -inf is not 0.
        counted = RowSet("counted", "that have weight", lambda columns: columns["weights"] > 0)
        return None if design.counted.all() else counted
