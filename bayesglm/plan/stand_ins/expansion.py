"""A stand-in that keeps the effects, and sums each level's rows into a polynomial.

A row's predictor changes by its level's own part plus the rest. The own part keeps high powers,
and the rest, which many levels inform, keeps two. See "Expansion" in docs/methods.md.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from bayesglm.core import Draws, Varying
from bayesglm.core.loadings import ByLevel
from bayesglm.families.stan_laws import StanContext
from bayesglm.plan.plan import Plan, StandIn
from bayesglm.plan.products import Product
from bayesglm.plan.recover import recover
from bayesglm.plan.stand_ins.check import standard_normal
from bayesglm.plan.stand_ins.expanding import Expander
from bayesglm.plan.stand_ins.monomials import EDGE, Power, powers_of
from bayesglm.plan.stand_ins.rows import Rows
from bayesglm.plan.stand_ins.shared import SharedTerms
from bayesglm.stan.program import Fragment

# The highest power of the own part, by the number of a level's effects.
_DEGREES = {1: 6, 2: 5, 3: 4, 4: 4}
_MOST_FURTHER, _MOST_SHARED = 16, 1500
# Nanoseconds in a gradient on stanli: for an exact row, each of its effects, a tail probability
# that is worked out one row at a time, and one power at one level.
_ROW_COST, _EFFECT_COST, _TAIL_COST, _POWER_COST = 30, 6, 2000, 4
# A cheaper gradient is left alone. With no effects to sample, NUTS takes a quarter of the steps.
_LEAST_COST, _LEAST_UNGROUPED = 50_000, 120_000
# It must save this share of a gradient to be worth its checks.
_LEAST_SAVING = 0.6
_PILOT_DRAWS = 100


@dataclass(frozen=True, eq=False)
class Expansion(StandIn):
    """With t = `start` + `unscale` r + `projections` change, the log-likelihood is `shared` plus

    the sum over levels and powers of t^power (weight + coupling change). `Expander` says what each
    part is.
    """

    shared: SharedTerms
    finest: Varying | None
    start: np.ndarray
    unscale: np.ndarray
    projections: list[Product]
    weights: dict[Power, np.ndarray]
    couplings: dict[Power, Product]

    @property
    def products(self) -> list[Product]:
        return [*self.projections, *self.couplings.values()]

    def exact(self, draws: Draws, cores: int) -> np.ndarray:
        return self.shared.rows.log_lik(draws, cores)

    def _walls(self) -> np.ndarray:
        """Twice what it takes to make each level's quadratic concave."""
        levels, width = self.start.shape
        quadratic = np.zeros((levels, width, width))
        for a, b in powers_of(width, [2]):
            quadratic[:, a, b] = self.weights[a, b]
        return np.linalg.eigvalsh(quadratic + quadratic.mT)[:, -1].clip(min=0)

    def fragments(self, plan: Plan) -> Iterator[Fragment]:
        yield from self.shared.fragments()
        for product in self.products:
            yield from product.fragments()
        levels, width = self.start.shape
        data = {
            "N_own": levels,
            "own_start": self.start.T,
            "own_wall": self._walls(),
            "own_weight": np.array(list(self.weights.values())),
        }
        if self.finest:
            data["own_unscale"] = self.unscale.transpose(1, 2, 0)
        couplings = {power: one.times("shared_change") for power, one in self.couplings.items()}
        context = {
            "block": self.finest,
            "width": width,
            "edge": EDGE,
            "projections": [product.times("shared_change") for product in self.projections],
            "powers": {_label(power): couplings.get(power, "") for power in self.weights},
        }
        yield Fragment("plan/expansion", context, data)


def is_costly(plan: Plan) -> bool:
    """Whether an exact gradient costs enough for any stand-in to pay."""
    return _exact_cost(plan) >= (_LEAST_COST if plan.blocks else _LEAST_UNGROUPED)


def is_worthwhile(plan: Plan) -> bool:
    """For a plan that `has_plain_rows`: whether the expansion may be small beside the rows."""
    rows, finest = Rows(plan), finest_block(plan)
    levels, width = finest.shape if finest else (1, 1)
    shared = rows.columns.shape[1] + len(rows.further)
    shared += sum(block.size for block in plan.blocks if block is not finest)
    return (
        is_costly(plan)
        and width in _DEGREES
        and len(rows.further) <= _MOST_FURTHER
        and 0 < shared <= _MOST_SHARED
        and pays(plan, _POWER_COST * levels * len(_powers(width)))
    )


def expander_of(plan: Plan) -> Expander:
    """Over the range of a plan's pilot approximation."""
    finest, rng = finest_block(plan), np.random.default_rng(0)
    raw = {k: np.vstack([z, -z]) for k, z in standard_normal(plan, _PILOT_DRAWS, rng).items()}
    degree = _DEGREES[len(finest.coefs) if finest else 1]
    return Expander(Rows(plan), finest, recover(plan, raw, rng), degree)


def expand(plan: Plan) -> Plan | None:
    """A piloted plan with an expansion, if that pays."""
    finest = finest_block(plan)
    made = _expansion(expander_of(plan), finest)
    cost = sum(product.cost for product in (made.shared.curvature, *made.products))
    if not pays(plan, cost + _POWER_COST * len(made.start) * len(made.weights)):
        return None
    by = f"each level of {finest.name}" if finest else "the whole"
    note = f"A polynomial for {by} stands in for the likelihood of its rows."
    return plan.noting(note, stand_in=made)


def pays(plan: Plan, cost: float) -> bool:
    return cost < (1 - _LEAST_SAVING) * _exact_cost(plan)


def _exact_cost(plan: Plan) -> float:
    design, effects = plan.design, sum(len(block.coefs) for block in plan.blocks)
    tails = len(design) if "lb" in design else np.count_nonzero(design.known.censored)
    if tails and plan.family.stan(StanContext(link=plan.spec.link("mu"))).summed_tails:
        tails = 0
    return float(len(design) * (_ROW_COST + _EFFECT_COST * effects) + tails * _TAIL_COST)


def finest_block(plan: Plan) -> Varying | None:
    """The largest block in which each row has one level."""
    indexed = [block for block in plan.blocks if isinstance(block.loads, ByLevel)]
    return max(indexed, key=lambda block: block.size, default=None)


def _powers(width: int) -> list[Power]:
    return powers_of(width, range(1, _DEGREES[width] + 1))


def _label(power: Power) -> str:
    return "".join(str(k + 1) for k in power)


def _expansion(expander: Expander, finest: Varying | None) -> Expansion:
    levels, width = expander.start.shape
    whole, powers = expander.whole_projection(), _powers(width)
    on_own, on_weight = (
        f"how the shared numbers move {x}" for x in ("each level's own part", "that power's weight")
    )
    return Expansion(
        integrated=(),
        shared=expander.shared_terms(expander.curvature()),
        finest=finest,
        start=expander.start,
        unscale=expander.unscale,
        projections=[
            Product.of(f"projection{k + 1}", on_own, whole[k * levels : (k + 1) * levels])
            for k in range(width)
        ],
        weights=expander.weights(powers),
        couplings={
            power: Product.of(f"coupling{_label(power)}", on_weight, expander.coupling(power))
            for power in powers
            if len(power) < 3
        },
    )
