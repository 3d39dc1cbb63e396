"""Simulation-based calibration over the zoo: `python -m benchmarks.calibration`.

Each replication draws parameters from the prior and a response from them, in NumPy, and fits it
under the default settings. If the posterior is right, the truth's rank among the draws is uniform.
"""

import argparse
import json
import zlib
from concurrent.futures import Executor, ProcessPoolExecutor
from contextlib import nullcontext
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from scipy import stats

import bayesglm as bg
from bayesglm.core import Design, Draws, Spec
from bayesglm.core.names import effects, sections
from bayesglm.inference import Settings, infer, nuts
from bayesglm.plan.render import render
from bayesglm.report.prior_draws import prior_draws
from benchmarks.generate import generate
from tests.plan import many_rows
from tests.zoo import FURTHER, ZOO, ZooModel

ROOT = Path(__file__).parents[1]
# With x far from 0, it matters where the priors of group slopes apply: by default at x's mean.
MODELS = {
    **ZOO,
    **FURTHER,
    "far_slopes": ZooModel(("y ~ I(x + 2000) + (I(x + 2000)|g)",)),
    "slopes_at_zero": ZooModel(("y ~ I(x + 3) + (I(x + 3)|gr(g, center = FALSE))",)),
}
# Enough rows and levels for each stand-in for the likelihood.
MANY_ROWS = {"expansion": (2500, 12), "quadrature": (2400, 300), "two_factors": (2400, 210)}
MANY_ROWS["integrated_expansion"] = (2400, 200)
MODELS |= {
    "expansion": ZooModel(("count ~ x + (x|g)",), "negbinomial"),
    "quadrature": ZooModel(("binary ~ x + (1|g)",), "bernoulli"),
    "integrated_expansion": ZooModel(("binary ~ x + (1|g) + (1|wide)",), "bernoulli"),
    "two_factors": ZooModel(("y ~ x + (1|g) + (1|wide)",)),
}
# With reaction times of a usual shape, the two blocks trade off, so a trial run finds a ridge.
_SHIFT_PRIORS = [
    bg.prior("normal(0, 0.1)", "b"),
    bg.prior("normal(-1, 0.1)", "Intercept"),
    bg.prior("normal(-1.4, 0.1)", "Intercept", dpar="ndt"),
    bg.prior("normal(0, 0.2)", "sd"),
    bg.prior("normal(0, 0.2)", "sd", dpar="ndt"),
    bg.prior("lognormal(-1, 0.1)", "sigma"),
]
MANY_ROWS["varying_shift"] = (450, 15)
MODELS["varying_shift"] = ZooModel(
    ("positive ~ x + (1|g)", "ndt ~ (1|g)"), "shifted_lognormal", options={"prior": _SHIFT_PRIORS}
)
CORE = (
    *("gaussian", "bernoulli", "binomial", "beta", "poisson", "negbinomial", "zip"),
    *("blocks", "far_slopes", "per_row", "ar"),
)
# Weights and censoring do not generate data, and the prior alone has no data to fit.
NOT_GENERATIVE = ("weights", "weibull_cens", "all_additions", "prior_only")
# A square root link gives the same mean for eta and -eta, and chains stay on the positive side.
NOT_GENERATIVE += ("poisson_sqrt",)
DEFAULTS = Settings(cores=1)
KEPT = 199
LEVEL = 0.01
# The default priors depend on the response, so calibration needs stated ones.
PRIORS = {
    "b": "normal(0, 0.5)",
    "Intercept": "normal(0.3, 0.6)",
    **dict.fromkeys(("sd", "sds", "sderr", "sdgp", "sdcar"), "normal(0, 0.7)"),
    **dict.fromkeys(("sigma", "sigma1", "sigma2", "sdme", "beta"), "lognormal(-0.2, 0.4)"),
    **dict.fromkeys(("shape", "phi"), "lognormal(1.5, 0.5)"),
    **dict.fromkeys(("zi", "hu", "zoi", "coi"), "beta(3, 6)"),
    "meanme": "normal(0, 0.5)",
    "bs": "lognormal(0.3, 0.3)",
    "bias": "beta(6, 6)",
    "xi": "normal(0, 0.15)",
    "cutzero": "normal(-1.5, 0.5)",
    "cutone": "normal(1, 0.3)",
    "power": "uniform(1.2, 1.8)",
    "alpha": "normal(0, 2)",
    "ma": "uniform(-0.8, 0.8)",
}


@cache
def model(name: str) -> tuple[Spec, Design]:
    animal = MODELS[name]
    data = many_rows.table(*MANY_ROWS[name]) if name in MANY_ROWS else None
    own = animal.options.get("prior", [])
    targets = {
        (target.class_, target.dpar, target.nlpar, target.resp)
        for target in animal.learn(data).spec.targets
        if target.source != "user"
    }
    stated = [
        bg.prior(PRIORS[class_], class_, dpar=dpar, nlpar=nlpar, resp=resp)
        for class_, dpar, nlpar, resp in sorted(targets, key=str)
        if class_ in PRIORS
    ]
    learned = replace(animal, options=animal.options | {"prior": own + stated}).learn(data)
    return learned.spec, learned.design


def watched(spec: Spec, draws: Draws) -> dict[str, np.ndarray]:
    """Every reported parameter, and the first effect of each varying coefficient."""
    found = {k: v for s in sections(spec, draws) for k, v in zip(s.labels, s.values.T, strict=True)}
    return found | {one.labels[0]: one.values[:, 0] for one in effects(spec, draws)}


def without_jacobian(plan):
    program = render(plan)
    return replace(program, code=program.code.replace(" + 0.5 * sum(log(variance))", ""))


def replicate(name: str, seed: int, broken: bool, settings: Settings) -> dict[str, float]:
    """The truth's rank for each parameter, spread over (0, 1), and how the fit went."""
    (spec, design), rng = model(name), np.random.default_rng([zlib.crc32(name.encode()), seed])
    spec, simulated, truth = generate(spec, design, prior_draws(spec, 1, rng), rng)
    with mock.patch.object(nuts, "render", without_jacobian) if broken else nullcontext():
        # The broken posterior is improper, so its chains are kept short.
        depth = 4 if broken else None
        result = infer(spec, simulated, replace(settings, seed=seed, max_treedepth=depth))
    true, ranks = watched(spec, truth), {}
    for label, values in watched(spec, result.draws).items():
        if np.ptp(values):
            kept = values[:: len(values) // KEPT][:KEPT]
            ranks[label] = (np.sum(kept < true[label]) + rng.random()) / (KEPT + 1)
    reran = any("stand-in" not in note for note in result.notes)
    return ranks | {"_reran": float(reran), "_warned": float(bool(result.problems))}


def calibrate(
    name: str,
    count: int,
    executor: Executor | None = None,
    broken: bool = False,
    settings: Settings = DEFAULTS,
) -> pd.DataFrame:
    """A row for each replication. Any `concurrent.futures.Executor` will do."""
    job = partial(replicate, name, broken=broken, settings=settings)
    return pd.DataFrame((executor.map if executor else map)(job, range(count)))


def p_values(table: pd.DataFrame) -> pd.Series:
    """Tests of each parameter's ranks for a bias, a wrong spread, and any other departure."""
    found = {}
    for label, ranks in table.filter(regex="^[^_]").items():
        z = stats.norm.ppf(ranks)
        square = stats.chi2(len(z)).cdf(np.sum(z**2))
        found[label, "bias"] = 2 * stats.norm.sf(abs(z.sum()) / np.sqrt(len(z)))
        found[label, "shape"] = stats.kstest(ranks, "uniform").pvalue
        found[label, "spread"] = 2 * min(square, 1 - square)
    return pd.Series(found)


def plot(tables: dict[str, pd.DataFrame], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 6.5), layout="constrained")
    grid = np.linspace(0, 1, 101)
    for axes, (name, table) in zip(
        figure.subplots(3, 4, sharex=True).flat, tables.items(), strict=False
    ):
        band = stats.binom.ppf([[0.0005], [0.9995]], len(table), grid) / len(table) - grid
        axes.fill_between(grid, *band, color="0.88", linewidth=0)
        for _, ranks in table.filter(regex="^[^_]").items():
            axes.plot(grid, (ranks.to_numpy()[:, None] <= grid).mean(axis=0) - grid, linewidth=0.9)
        axes.set_title(name, fontsize=10)
    figure.supxlabel("Rank of the true value among the draws")
    figure.supylabel("Empirical minus uniform cdf")
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--core", type=int, default=200, help="replications of each core model")
    parser.add_argument("--rest", type=int, default=30, help="replications of each other model")
    parser.add_argument("--workers", type=int)
    parser.add_argument("--only", nargs="+", choices=MODELS, help="run these as core models, alone")
    parser.add_argument(
        "--further",
        dest="only",
        action="store_const",
        const=list(FURTHER),
        help="as --only, with every model in the zoo's FURTHER",
    )
    options = parser.parse_args()
    core = options.only or CORE
    rest = [] if options.only or not options.rest else MODELS
    counts = {name: options.rest for name in rest if name not in NOT_GENERATIVE}
    counts |= dict.fromkeys(core, options.core)
    tables = {}
    with ProcessPoolExecutor(options.workers) as executor:
        for name, count in counts.items():
            table = tables[name] = calibrate(name, count, executor)
            print(f"{name}: least p {p_values(table).min():.4f}", flush=True)
        broken = calibrate("bernoulli", max(options.core // 4, 20), executor, broken=True)
    tests = pd.concat({name: p_values(table) for name, table in tables.items()})
    everything = pd.concat(tables.values())
    report = {
        "models": len(tables),
        "fits": len(everything),
        "tests": len(tests),
        "least_p": tests.min(),
        "least_p_for": tests.idxmin(),
        "threshold": LEVEL / len(tests),
        "share_below_0.05": (tests < 0.05).mean(),
        "share_rerun": everything["_reran"].mean(),
        "share_warned": everything["_warned"].mean(),
        "least_p_without_jacobian": p_values(broken).min(),
    }
    if not options.only:
        shown = {name: tables[name] for name in CORE} | {"bernoulli, Jacobian dropped": broken}
        plot(shown, ROOT / "docs/images/calibration.png")
    print(json.dumps(report, indent=1))
    raise SystemExit(
        not report["least_p_without_jacobian"] < report["threshold"] < report["least_p"]
    )


if __name__ == "__main__":
    main()
