"""The hand-written tail functions on both engines, in one program, against sums and SciPy."""

import numpy as np
import pytest
from cmdstanpy import CmdStanModel
from scipy import integrate, special, stats

from bayesglm.engines.builds import executable
from bayesglm.engines.stanli import load
from bayesglm.families import FAMILIES
from bayesglm.families.links import probit
from bayesglm.families.stan_laws import StanContext
from bayesglm.stan.functions import functions_called
from bayesglm.stan.program import Program, assemble

COUNTS = np.arange(3000)


def log_integral(log_density, low, high):
    return integrate.tanhsinh(log_density, low, high, log=True, rtol=-30).integral.real


def poisson(log_mu, y, above):
    terms = COUNTS * log_mu - np.exp(log_mu) - special.gammaln(COUNTS + 1)
    return special.logsumexp(terms[y + 1 :] if above else terms[: y + 1])


def binomial(log_odds, y, n):
    k = np.arange(y + 1)
    ways = -np.log(n + 1) - special.betaln(k + 1, n - k + 1)
    return special.logsumexp(ways + k * log_odds) + n * special.log_expit(-log_odds)


def gamma(log_x, a, above):
    ends = (log_x, np.log(np.exp(log_x) + 3 * a + 60)) if above else (log_x - 60 / a - 9, log_x)
    return log_integral(lambda t: a * t - np.exp(t), *ends) - special.gammaln(a)


def beta(log_odds, a):
    def density(t):
        return a * special.log_expit(t) + 40.5 * special.log_expit(-t)

    return log_integral(density, log_odds - 60, log_odds) - special.betaln(a, 40.5)


def beta_binomial(a, b):
    return special.logsumexp(stats.betabinom.logpmf(np.arange(20, 26), 30, a, b))


def com_poisson(log_mu, shape):
    return special.logsumexp(COUNTS * log_mu - shape * special.gammaln(COUNTS + 1))


def tweedie(y, phi, power):
    shape = (2 - power) / (power - 1)
    z = (y / (power - 1) / phi) ** shape / (2 - power) / phi
    return special.logsumexp(
        COUNTS[1:] * np.log(z)
        - special.gammaln(COUNTS[1:] + 1)
        - special.gammaln(COUNTS[1:] * shape)
    ) - np.log(y)


def first_passage(u, w):
    k = COUNTS[1:60]
    return np.log(np.pi * np.sum(k * np.sin(k * np.pi * w) * np.exp(-((k * np.pi) ** 2) * u / 2)))


def cumulative(low, width):
    return log_integral(stats.norm.logpdf, low, low + width)


# A call in Stan, its reference, and points (u, v) that reach each of its branches.
CASES = {
    "log_Phi(u) + sum(log_Phi([v]'))": (
        lambda u, v: special.log_ndtr(u) + special.log_ndtr(v),
        [(0.3, -2), (-36, -38), (-300, -5000)],
    ),
    "log_inv_cloglog(u) + sum(log_inv_cloglog([v]'))": (
        lambda u, v: sum(x if x < -50 else np.log(-np.expm1(-np.exp(min(x, 9)))) for x in (u, v)),
        [(0.3, -20), (-900, 900)],
    ),
    "log_poisson_tail(1000, u, 1) + log_poisson_tail(1000, v, 0)": (
        lambda u, v: poisson(u, 1000, True) + poisson(v, 1000, False),
        [(6.9, 6.95), (2, 9), (5.6, 7.8), (-800, 2)],
    ),
    "sum_poisson_tails(pair, [u, v]', 1)": (
        lambda u, v: poisson(u, 3, True) + poisson(v, 20, True),
        [(1, 2), (1, -90)],
    ),
    "log_binomial_below(100, 700, u) + log_binomial_below(900, 2000, v)": (
        lambda u, v: binomial(u, 100, 700) + binomial(v, 900, 2000),
        [(-1.7, -0.2), (1, 3), (50, -3), (-30, 50)],
    ),
    "sum_binomials_below(pair, trials, [u, v]')": (
        lambda u, v: binomial(u, 3, 30) + binomial(v, 20, 40),
        [(-1, 0.5), (-1, 90)],
    ),
    "log_incomplete_gamma(u, v, 0)": (
        lambda u, v: gamma(u, v, False),
        [(0.5, 2.5), (4.3, 80), (4.5, 80), (-50, 20)],
    ),
    "log_incomplete_gamma(u, v, 1)": (
        lambda u, v: gamma(u, v, True),
        [(0.5, 2.5), (4.3, 80), (4.5, 80), (7.3, 20)],
    ),
    "log_incomplete_beta(u, v, 40.5, 1, 0)": (beta, [(-3, 2), (-2.2, 2), (1.9, 300), (-9, 300)]),
    "log_student_below(u, v)": (
        lambda u, v: log_integral(lambda t: stats.t.logpdf(t, v), -np.inf, u),
        [(0, 4), (-1, 4), (2.5, 10), (-90, 900)],
    ),
    "log_skew_normal_below(u, v)": (
        lambda u, v: log_integral(lambda t: stats.skewnorm.logpdf(t, v), u - 12, u),
        [(0.4, 1.5), (-4, 1.5), (-20, 4), (-50, -0.05)],
    ),
    "poisson_between(0, 15, u) + binomial_between(0, 15, 40, v)": (
        lambda u, v: poisson(u, 15, False) + binomial(v, 15, 40),
        [(2, -0.5), (9, 60)],
    ),
    "negbinomial_between(20, 25, u, v)": (
        lambda u, v: special.logsumexp(stats.nbinom.logpmf(range(20, 26), v, special.expit(-u))),
        [(2, 3), (-9, 0.3), (40, 50)],
    ),
    "sum(log_com_poisson_totals(pair, [u, -1]', v))": (
        lambda u, v: com_poisson(u, v) + com_poisson(-1, v),
        [(1, 1.4), (-0.2, 0.05), (2, 0.5), (9, 2), (25, 8)],
    ),
    "sum(log_tweedie_rows([0.3, 4]', u, v))": (
        lambda u, v: tweedie(0.3, u, v) + tweedie(4, u, v),
        [(1.2, 1.4), (0.1, 1.5), (0.01, 1.9), (0.5, 1.05)],
    ),
    "sum(log_beta_overhang(u, [v]', [40.5]'))": (
        lambda u, v: beta(-np.log1p(1 / u), v),
        [(0.05, 9), (0.3, 30), (3, 2)],
    ),
    "sum(log_first_passage([u]', v))": (
        first_passage,
        [(0.05, 0.3), (0.39, 0.9), (0.41, 0.1), (9, 0.5)],
    ),
    "log(inv_cauchit(u)) + softit_odds(v)": (
        lambda u, v: stats.cauchy.logcdf(u) + np.log(np.logaddexp(0, v)),
        [(0.3, -2), (-1e4, 50)],
    ),
    "beta_binomial_between(20, 25, 30, u, v)": (beta_binomial, [(2.8, 4.2), (0.01, 900)]),
    "sum(cumulative_between([u]', [u + v]'))": (cumulative, [(-0.5, 1), (50, 0.5), (-60, 0.1)]),
}
ROWS = [(call, point) for call, (_, points) in CASES.items() for point in points]
POINT = {"x": np.array([point for _, point in ROWS], float), "w": np.ones(len(ROWS))}


def program():
    """Each row's weight is a parameter, so that the gradient holds the values too."""
    loops, first = [], 1
    for call, (_, points) in CASES.items():
        body = f"real u = x[k, 1]; real v = x[k, 2]; target += w[k] * ({call});"
        loops.append(f"for (k in {first}:{first + len(points) - 1}) {{ {body} }}")
        first += len(points)
    contexts = {}
    for name in ("skew_normal", "wiener", "tweedie", "com_poisson", "cumulative"):
        contexts |= FAMILIES[name].stan(StanContext(probit, categories=4)).functions
    functions = assemble([], functions_called(str(loops), contexts)).code
    blocks = f"""
        data {{ array[2] int pair; array[2] int trials; }}
        parameters {{ vector[{len(ROWS)}] w; matrix[{len(ROWS)}, 2] x; }}
        model {{ {" ".join(loops)} }}"""
    return Program(functions + blocks, {"pair": [3, 20], "trials": [30, 40]}, ("w", "x"))


def on_stanli(program):
    model = load(program)
    return model.log_prob_grad(model.unconstrain(POINT))[1]


def on_cmdstan(program):
    model = CmdStanModel(exe_file=executable(program.bare_code))
    return model.log_prob(POINT, program.data, sig_figs=17).to_numpy()[0, 1:]


@pytest.mark.parametrize(
    "gradient", [on_stanli, pytest.param(on_cmdstan, marks=pytest.mark.exhaustive)]
)
def test_values_and_gradients_near_and_far(gradient):
    found = gradient(program()).reshape(3, -1).T
    for (call, (u, v)), (value, *slopes) in zip(ROWS, found, strict=True):
        f, h = CASES[call][0], 1e-5
        assert value == pytest.approx(f(u, v), rel=1e-8, abs=1e-7), (call, u, v)
        expected = np.array([f(u + h, v) - f(u - h, v), f(u, v + h) - f(u, v - h)]) / (2 * h)
        assert slopes == pytest.approx(expected, rel=2e-5, abs=1e-6), (call, u, v)
