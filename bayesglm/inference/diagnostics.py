"""Whether the chains can be trusted, and what to do if not."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from bayesglm.core import Draws, Spec
from bayesglm.core.names import effects, reported

MAX_RHAT = 1.01
ESS_PER_CHAIN = 100
# The limit in Stan's own check.
LEAST_BFMI = 0.3
# R-hat is slow, so of many effects only those with the most unequal chains get it.
_MOST_EFFECTS = 12
# Half chains this alike have an R-hat of about 1.004, which no check objects to.
_ALIKE = 0.008
_FEWEST_DRAWS = 8


def convergence(values: np.ndarray, chains: int, ess: bool = True) -> dict[str, np.ndarray]:
    """ArviZ's R-hat and bulk and tail ESS for each column of draws. NaN for a constant."""
    from arviz_stats.base import array_stats

    table = {name: np.full(values.shape[1], np.nan) for name in ("rhat", "ess_bulk", "ess_tail")}
    varies = (np.ptp(values, axis=0) > 0) & np.isfinite(values).all(axis=0)
    if not varies.any() or len(values) < _FEWEST_DRAWS * chains:
        return table
    by_chain = values[:, varies].T.reshape(varies.sum(), chains, -1)
    half = by_chain.shape[-1] // 2
    halves = np.concatenate([by_chain[..., :half], by_chain[..., -half:]], axis=1)
    bulk = _normal_scores(halves)
    folded = _normal_scores(np.abs(halves - np.median(halves, axis=(1, 2), keepdims=True)))
    with np.errstate(all="ignore"):  # A chain that never moves has no variance.
        rhats = (array_stats.rhat(scores, method="identity") for scores in (bulk, folded))
        table["rhat"][varies] = np.fmax(*rhats)
        if ess:
            table["ess_bulk"][varies] = array_stats.ess(bulk, method="identity")
            table["ess_tail"][varies] = array_stats.ess(by_chain, method="tail", prob=(0.05, 0.95))
    return table


def _normal_scores(draws: np.ndarray) -> np.ndarray:
    """Each parameter's draws as Phi^-1((rank - 3/8) / (count + 1/4)) (Vehtari et al., 2021).

    Tied draws share their mean rank. ArviZ's own ranking would take a fifth of a small fit's time.
    """
    count, scores = draws[0].size, np.empty(draws.shape)
    by_half_rank = special.ndtri((np.arange(2 * count - 1) / 2 + 5 / 8) / (count + 1 / 4))
    for values, own in zip(draws.reshape(-1, count), scores.reshape(-1, count), strict=True):
        order = values.argsort()
        edges = np.r_[0, np.flatnonzero(np.diff(values[order])) + 1, count]
        own[order] = by_half_rank[edges[:-1] + edges[1:] - 1].repeat(np.diff(edges))
    return scores


def effects_rhat(spec: Spec, draws: Draws, chains: int, least: float = 0) -> tuple[float, str]:
    """The largest R-hat of the varying effects, and its name. NaN if there is none.

    An effect counts only if its half chains' means and sds vary by `least` of its variance.
    """
    suspects = []
    for _, _, labels, values in effects(spec, draws):
        if (half := len(values) // chains // 2) < _FEWEST_DRAWS // 2:
            break
        parts = [part[k * half :][:half] for part in np.split(values, chains) for k in (0, 1)]
        means, sds = (np.array([f(part, axis=0) for part in parts]) for f in (np.mean, np.std))
        with np.errstate(all="ignore"):
            unequal = np.nan_to_num((means.var(axis=0) + sds.var(axis=0)) / np.mean(sds**2, axis=0))
        worst = np.argsort(-unequal)[:_MOST_EFFECTS]
        suspects += [(unequal[k], labels[k], values[:, k]) for k in worst if unequal[k] >= least]
    if not (suspects := sorted(suspects, key=lambda one: -one[0])[:_MOST_EFFECTS]):
        return np.nan, ""
    rhat = convergence(np.transpose([x for *_, x in suspects]), chains, ess=False)["rhat"]
    at = int(np.nan_to_num(rhat).argmax())
    return float(rhat[at]), suspects[at][1]


def least_bfmi(statistics: dict[str, np.ndarray]) -> float:
    """The worst chain's E-BFMI, which is low if it moves too slowly between energy levels."""
    from arviz_stats.base import array_stats

    if statistics["energy"].shape[1] < _FEWEST_DRAWS:
        return np.nan
    with np.errstate(all="ignore"):
        return float(array_stats.bfmi(statistics["energy"]).min())


def _most_rhat(count: float) -> float:
    """The largest of many R-hats is above 1.01 by chance, so the limit rises with their number."""
    return 1 + (MAX_RHAT - 1) * float(np.log10(max(count, 10)))


@dataclass(frozen=True)
class Health:
    """The worst of the diagnostics. `parameters` and `effects` count those that it covers."""

    draws: int
    chains: int
    divergences: int
    depth_hits: int
    rhat: tuple[float, str]
    ess_bulk: tuple[float, str]
    ess_tail: tuple[float, str]
    parameters: int
    effects: int
    effects_rhat: tuple[float, str]
    bfmi: float

    @classmethod
    def of(
        cls, spec: Spec, draws: Draws, statistics: dict[str, np.ndarray], max_depth: int
    ) -> "Health":
        found, chains = reported(spec, draws), len(statistics["lp"])
        labels, values = found.labels, found.values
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
            len(labels),
            sum(block.size for block in spec.varying) + spec.latent_size,
            effects_rhat(spec, draws, chains, _ALIKE),
            least_bfmi(statistics),
        )

    @property
    def hits_depth(self) -> bool:
        return self.depth_hits > 0.01 * self.draws

    @property
    def rhat_excess(self) -> float:
        """The worst R-hat's distance from 1, as a multiple of its limit's."""
        pairs = (self.rhat, self.parameters / 10), (self.effects_rhat, 10 + self.effects)
        return float(np.fmax(*((rhat[0] - 1) / (_most_rhat(count) - 1) for rhat, count in pairs)))

    def faults(self, least_bulk: float = 0) -> list[str]:
        """What is wrong, a phrase each."""
        least, faults = ESS_PER_CHAIN * self.chains, []
        if self.divergences:
            faults.append(f"{self.divergences} of {self.draws} transitions diverged")
        if self.rhat[0] > _most_rhat(self.parameters / 10):
            faults.append(f"R-hat is {self.rhat[0]:.4g} for {self.rhat[1]}")
        if self.effects_rhat[0] > _most_rhat(10 + self.effects):
            faults.append(f"R-hat is {self.effects_rhat[0]:.4g} for {self.effects_rhat[1]}")
        if self.bfmi < LEAST_BFMI:
            faults.append(f"a chain's E-BFMI is {self.bfmi:.2f}")
        if self.ess_bulk[0] < max(least, least_bulk):
            faults.append(f"the bulk ESS is {self.ess_bulk[0]:.0f} for {self.ess_bulk[1]}")
        elif self.ess_tail[0] < least:
            faults.append(f"the tail ESS is {self.ess_tail[0]:.0f} for {self.ess_tail[1]}")
        elif self.draws < least:
            faults.append(f"there are only {self.draws} draws")
        if self.hits_depth:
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
        if self.hits_depth:
            remedies.append(f"set max_treedepth above {max_depth}")
        return (
            f"The draws may not be reliable: {'; '.join(faults)}. To mend this, "
            f"{', '.join(remedies)}, or use tighter priors or a simpler model."
        )
