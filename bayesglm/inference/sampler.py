"""Start a program's chains, and carry them on with the adaptation that they have."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from bayesglm.engines import get_engine
from bayesglm.engines.run import Run, Samples
from bayesglm.inference.initial import InitialValues
from bayesglm.inference.progress import progress_bar
from bayesglm.inference.settings import Settings
from bayesglm.stan.program import Program

_FIRST_STEP = 0.5
# Stan adapts no metric in a warm-up of under 20 iterations.
_STEP_WARMUP = 19


class Tuning(NamedTuple):
    warmup: int
    adapt_delta: float
    metric: str
    max_treedepth: int = 10
    thin: int = 1


@dataclass(frozen=True, eq=False)
class Sampler:
    """Every method gives `settings.draws` draws for each chain. See "Reruns" in docs/methods.md."""

    program: Program
    settings: Settings
    rng: np.random.Generator

    def start(self, inits: InitialValues, tuning: Tuning, draws: int | None = None) -> Samples:
        """With `draws`, it is a trial run of that many."""
        starts = [inits.draw(self.rng) for _ in range(self.settings.chains)]
        return self._run(starts, draws or self.settings.draws, tuning, _FIRST_STEP, None)

    def restart(self, samples: Samples, tuning: Tuning, metric: np.ndarray) -> Samples:
        """All new draws, from where the chains are, with this dense inverse metric."""
        return self._go_on(self._stepped(samples, tuning, metric), self.settings.draws, tuning)

    def mend(self, samples: Samples, tuning: Tuning) -> Samples:
        """Take chains back to before their first divergence, and on with steps half as long.

        The new draws overwrite the old ones in `samples`.
        """
        diverging = samples.statistics["diverging"] > 0
        chains, firsts = np.flatnonzero(diverging.any(axis=1)), diverging.argmax(axis=1)
        length, metric = self.settings.draws, samples.inverse_metric
        new = self._run(
            [_draw_of(samples, int(k), max(firsts[k] - 1, 0)) for k in chains],
            length - int(firsts[chains].min()),
            tuning._replace(warmup=0),
            float(np.median(samples.statistics["step_size"][chains, firsts[chains]])) / 2,
            None if metric is None else metric[chains],
        )
        for old, fresh in (samples.values, new.values), (samples.statistics, new.statistics):
            for name, values in fresh.items():
                for k, own in zip(chains, values, strict=True):
                    old[name][k, firsts[k] :] = own[: length - firsts[k]]
        return samples

    def extend(
        self, samples: Samples, tuning: Tuning, growth: int, adapts: bool, metric: np.ndarray | None
    ) -> Samples:
        """Carry the chains on to `growth` times their length, and thin them evenly.

        `tuning` has the new thinning. Its warm-up comes first only if the run `adapts`. A `growth`
        of 1 makes a trial run up to its full length.
        """
        kept = _taken(samples, slice(growth - 1, None, growth))
        count = self.settings.draws - kept.statistics["lp"].shape[1]
        last = samples if metric is None else self._stepped(samples, tuning, metric)
        return _joined(kept, self._go_on(last, count, tuning, tuning.warmup if adapts else 0))

    def top_up(self, samples: Samples, tuning: Tuning) -> Samples:
        """Carry the chains on by a third, and leave out every fourth draw."""
        draws = self.settings.draws
        new = self._go_on(samples, draws // 3, tuning)
        kept = np.linspace(0, draws + draws // 3 - 1, draws).round().astype(int)
        return _taken(_joined(samples, new), kept)

    def _stepped(self, samples: Samples, tuning: Tuning, metric: np.ndarray) -> Samples:
        """One more draw, after a warm-up that adapts the step size alone to this metric."""
        samples = replace(samples, inverse_metric=np.tile(metric, (self.settings.chains, 1, 1)))
        return self._go_on(samples, 1, tuning._replace(thin=1), _STEP_WARMUP)

    def _go_on(self, samples: Samples, draws: int, tuning: Tuning, warmup: int = 0) -> Samples:
        return self._run(
            [_draw_of(samples, k, -1) for k in range(self.settings.chains)],
            draws,
            tuning._replace(warmup=warmup),
            float(np.median(samples.statistics["step_size"][:, -1])),
            samples.inverse_metric,
        )

    def _run(
        self,
        starts: list[dict[str, Any]],
        draws: int,
        tuning: Tuning,
        step_size: float,
        inverse_metric: np.ndarray | None,
    ) -> Samples:
        settings = self.settings
        run = Run(
            starts,
            draws,
            seed=int(self.rng.integers(2**31)),
            cores=min(settings.usable_cores, len(starts)),
            step_size=step_size,
            inverse_metric=inverse_metric,
            **tuning._asdict(),
        )
        with progress_bar(run.chains * run.iterations, "Sampling", settings.progress) as report:
            return get_engine(settings.engine).sample(self.program, replace(run, report=report))


def _taken(samples: Samples, at: slice | np.ndarray) -> Samples:
    parts = samples.values, samples.statistics
    values, statistics = ({name: x[:, at] for name, x in part.items()} for part in parts)
    return Samples(values, statistics, samples.inverse_metric)


def _joined(first: Samples, second: Samples) -> Samples:
    values, statistics = (
        {name: np.concatenate([old[name], new[name]], axis=1) for name in old}
        for old, new in ((first.values, second.values), (first.statistics, second.statistics))
    )
    return Samples(values, statistics, second.inverse_metric)


def _draw_of(samples: Samples, chain: int, draw: int) -> dict[str, Any]:
    return {name: values[chain, draw] for name, values in samples.values.items()}
