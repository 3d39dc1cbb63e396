"""The records of a plan."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesglm.core import Design, Draws, Spec, Varying
from bayesglm.core.joint import JointEffects
from bayesglm.core.loadings import ByBasis
from bayesglm.families.family import Family
from bayesglm.plan.shares import Peak, Share
from bayesglm.plan.whitening import Whitening
from bayesglm.stan.program import Fragment
from bayesglm.textbook.layout import Layout

if TYPE_CHECKING:
    from bayesglm.plan.overlap import Overlap
    from bayesglm.plan.trends import Trends


@dataclass(frozen=True, eq=False)
class LevelSummary:
    """A normal likelihood for a block's effects, one level at a time.

    Given the coefficients and the effects `r` of earlier blocks, its log is
    u' (score - coupling coefs - sum(neighbours[id] r[id])) - u' information u / 2.
    Vectors run over levels within each coefficient. With `per_variance`, all of it is divided by
    sigma^2. With `mixing`, the effects are `mixing` u.
    """

    information: np.ndarray
    score: np.ndarray
    coupling: np.ndarray
    neighbours: Mapping[int, Any]
    per_variance: bool
    mixing: np.ndarray | None = None


@dataclass(frozen=True, eq=False)
class StandIn:
    """What a program has in place of the likelihood. This one has nothing, and leaves the prior.

    Stan does not sample the effects of the blocks in `integrated`. Every fit compares a stand-in
    with the exact likelihood: see "Stand-ins" in docs/methods.md.
    """

    integrated: tuple[Varying, ...]

    # At how many of a fit's draws it is compared.
    checks = 100

    def fragments(self, plan: "Plan") -> Iterable[Fragment]:
        return ()

    def exact(self, draws: Draws, cores: int) -> np.ndarray:
        """For each draw, the log-likelihood that it stands in for, up to a constant."""
        raise NotImplementedError

    def verified(self, draws: Draws, cores: int) -> np.ndarray:
        """`exact` at a fit's own draws, after any further check of its own."""
        return self.exact(draws, cores)

    def effects(self, block: Varying, draws: Draws, z: np.ndarray) -> np.ndarray:
        """An integrated block's effects, from standard normal `z`: (draw, level, coefficient)."""
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class Plan:
    """A way to compute `spec`'s posterior.

    Attributes
    ----------
    design, family
        The rows that Stan sees, and their family. Collapsing rows can change both.
    blocks
        The varying blocks, each conditioned on those before it.
    peak
        The peak that the pilot found.
    share
        If the posterior has several peaks, the part of it that this plan samples.
    overlap
        How the whitened coefficients are widened as blocks come to stand in for them.
    trends
        How the whitened coefficients follow the smooths, whose summaries then leave them out.
    summaries
        By block id. A sampled block that has none is non-centred.
    integrated
        The block, always the last, whose effects Stan does not sample.
    compressed
        A normal model's rows reduced to their R factor: `y`, and the columns of each variable.
    stand_in
        What the program has in place of the likelihood, if anything.
    normalised
        Whether the likelihood keeps its constants.
    notes
        A sentence on each device used.
    """

    spec: Spec
    design: Design
    family: Family
    layout: Layout
    blocks: tuple[Varying, ...]
    whitening: Whitening | None = None
    peak: Peak | None = None
    share: Share | None = None
    overlap: "Overlap | None" = None
    trends: "Trends | None" = None
    summaries: Mapping[int, LevelSummary] = field(default_factory=dict)
    integrated: Varying | None = None
    compressed: Mapping[str, np.ndarray] | None = None
    stand_in: StandIn | None = None
    normalised: bool = False
    notes: tuple[str, ...] = ()

    @property
    def sampled(self) -> list[Varying]:
        unsampled = (self.integrated, *(self.stand_in.integrated if self.stand_in else ()))
        return [block for block in self.blocks if block not in unsampled]

    def noting(self, note: str, **changes: Any) -> "Plan":
        return replace(self, notes=(*self.notes, note), **changes)


def is_smooth(block: Varying) -> bool:
    """Whether it has an effect for each function of a basis, all with one sd."""
    return isinstance(block.loads, ByBasis) and not isinstance(block, JointEffects)


def textbook(spec: Spec, design: Design) -> Plan:
    # Smooths first, for their trends. Then small blocks: a coarse factor is conditioned on before
    # the finer ones in it.
    blocks = sorted(
        spec.varying, key=lambda x: (x.in_sequence, not is_smooth(x), x.size, not x.is_spatial)
    )
    return Plan(spec, design, spec.family, Layout(spec), tuple(blocks))
