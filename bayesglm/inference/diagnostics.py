"""Whether the chains can be trusted, and what to do if not."""

from dataclasses import dataclass

import numpy as np

from bayesglm.spec import Draws, Spec
from bayesglm.spec.names import sections

MAX_RHAT = 1.01
ESS_PER_CHAIN = 100
_FEWEST_DRAWS = 8


def convergence(values: np.ndarray, chains: int) -> dict[str, np.ndarray]:
    """ArviZ's R-hat and bulk and tail ESS for each column of draws. NaN for a constant."""
    from arviz_stats.base import array_stats

    table = {name: np.full(values.shape[1], np.nan) for name in ("rhat", "ess_bulk", "ess_tail")}
    varies = np.ptp(values, axis=0) > 0
    if varies.any() and len(values) >= _FEWEST_DRAWS * chains:
        # ArviZ takes a spread below 1e-15 for a constant, so give it ordinary units.
        chosen = values[:, varies]
        by_chain = ((chosen - chosen.mean(0)) / chosen.std(0)).T.reshape(varies.sum(), chains, -1)
        halves = (
            by_chain[..., : by_chain.shape[-1] // 2 * 2].reshape(len(by_chain), 2, -1)
            if chains == 1
            else by_chain
        )
        with np.errstate(all="ignore"):  # A chain that never moves has no variance.
            table["rhat"][varies] = array_stats.rhat(halves)
            table["ess_bulk"][varies] = array_stats.ess(by_chain)
            table["ess_tail"][varies] = array_stats.ess(by_chain, method="tail", prob=(0.05, 0.95))
    return table


@dataclass(frozen=True)
class Health:
    """The worst of the diagnostics, over every parameter but the varying effects."""

    draws: int
    chains: int
    divergences: int
    depth_hits: int
    rhat: tuple[float, str]
    ess_bulk: tuple[float, str]
    ess_tail: tuple[float, str]

    @classmethod
    def of(
        cls, spec: Spec, draws: Draws, statistics: dict[str, np.ndarray], max_depth: int
    ) -> "Health":
        found = sections(spec, draws)
        labels = [label for section in found for label in section.labels]
        values, chains = np.hstack([section.values for section in found]), len(statistics["lp"])
        table = convergence(values, chains)

        def worst(name: str, sign: int, stuck: float) -> tuple[float, str]:
            # NaN marks a constant, unless the chains never moved at all.
            never = len(values) >= _FEWEST_DRAWS * chains and not np.ptp(statistics["lp"])
            scores = np.where(
                np.isnan(table[name]), stuck if never else -sign * np.inf, table[name]
            )
            at = int(np.argmax(sign * scores))
            return float(scores[at]), labels[at]

        return cls(
            len(values),
            chains,
            int(statistics["diverging"].sum()),
            int(np.sum(statistics["tree_depth"] >= max_depth)),
            worst("rhat", 1, np.inf),
            worst("ess_bulk", -1, 0),
            worst("ess_tail", -1, 0),
        )

    def faults(self, least_bulk: float = 0) -> list[str]:
        """What is wrong, a phrase each."""
        least, faults = ESS_PER_CHAIN * self.chains, []
        if self.divergences:
            faults.append(f"{self.divergences} of {self.draws} transitions diverged")
        if self.rhat[0] > MAX_RHAT:
            faults.append(f"R-hat is {self.rhat[0]:.4g} for {self.rhat[1]}")
        if self.ess_bulk[0] < max(least, least_bulk):
            faults.append(f"the bulk ESS is {self.ess_bulk[0]:.0f} for {self.ess_bulk[1]}")
        elif self.ess_tail[0] < least:
            faults.append(f"the tail ESS is {self.ess_tail[0]:.0f} for {self.ess_tail[1]}")
        elif self.draws < least:
            faults.append(f"there are only {self.draws} draws")
        if self.depth_hits > 0.01 * self.draws:
            faults.append(
                f"{self.depth_hits} of {self.draws} transitions hit the maximum tree depth"
            )
        return faults

    def advice(self, adapt_delta: float, max_depth: int) -> str:
        """One plain warning, or nothing if all is well."""
        if not (faults := self.faults()):
            return ""
        remedies = []
        if self.divergences:
            remedies.append(f"set adapt_delta above {adapt_delta:g}")
        if len(faults) > bool(self.divergences):
            remedies.append("raise draws and warmup")
        if self.depth_hits > 0.01 * self.draws:
            remedies.append(f"set max_treedepth above {max_depth}")
        return (
            f"The draws may not be reliable: {'; '.join(faults)}. To mend this, "
            f"{', '.join(remedies)}, or use tighter priors or a simpler model."
        )
