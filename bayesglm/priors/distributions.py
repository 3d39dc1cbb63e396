"""Stan's continuous distributions: their arguments, their support and SciPy's spelling of them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

_INF = np.inf


@dataclass(frozen=True)
class Distribution:
    """In `arguments`, a name that ends in `+` must be positive and one in `%` within (0, 1)."""

    arguments: str
    scipy: Callable[..., tuple[Any, ...]]
    support: Callable[..., tuple[float, float]] = lambda *_: (-_INF, _INF)

    def frozen(self, *args: float) -> Any:
        from scipy import stats

        name, *values = self.scipy(*args)
        return getattr(stats, name)(*values)


def _positive(*_: float) -> tuple[float, float]:
    return 0.0, _INF


def _unit(*_: float) -> tuple[float, float]:
    return 0.0, 1.0


def _location_scale(name: str) -> Distribution:
    return Distribution("mu sigma+", lambda mu, sigma: (name, mu, sigma))


def _skew_laplace(mu: float, sigma: float, tau: float) -> tuple[Any, ...]:
    return "laplace_asymmetric", np.sqrt(tau / (1 - tau)), mu, sigma / 2 / np.sqrt(tau * (1 - tau))


DISTRIBUTIONS = {
    "normal": _location_scale("norm"),
    "std_normal": Distribution("", lambda: ("norm",)),
    "student_t": Distribution("nu+ mu sigma+", lambda *args: ("t", *args)),
    "cauchy": _location_scale("cauchy"),
    "double_exponential": _location_scale("laplace"),
    "logistic": _location_scale("logistic"),
    "gumbel": _location_scale("gumbel_r"),
    "skew_normal": Distribution("xi omega+ alpha", lambda xi, s, a: ("skewnorm", a, xi, s)),
    "exp_mod_normal": Distribution(
        "mu sigma+ lambda+", lambda mu, s, rate: ("exponnorm", 1 / (s * rate), mu, s)
    ),
    "skew_double_exponential": Distribution("mu sigma+ tau%", _skew_laplace),
    "uniform": Distribution("alpha beta", lambda a, b: ("uniform", a, b - a), lambda a, b: (a, b)),
    "von_mises": Distribution(
        "mu kappa+", lambda mu, k: ("vonmises", k, mu), lambda mu, _: (mu - np.pi, mu + np.pi)
    ),
    "lognormal": Distribution("mu sigma+", lambda mu, s: ("lognorm", s, 0, np.exp(mu)), _positive),
    "exponential": Distribution("beta+", lambda rate: ("expon", 0, 1 / rate), _positive),
    "gamma": Distribution("alpha+ beta+", lambda a, rate: ("gamma", a, 0, 1 / rate), _positive),
    "inv_gamma": Distribution("alpha+ beta+", lambda a, b: ("invgamma", a, 0, b), _positive),
    "chi_square": Distribution("nu+", lambda nu: ("chi2", nu), _positive),
    "inv_chi_square": Distribution("nu+", lambda nu: ("invgamma", nu / 2, 0, 0.5), _positive),
    "scaled_inv_chi_square": Distribution(
        "nu+ s+", lambda nu, s: ("invgamma", nu / 2, 0, nu * s * s / 2), _positive
    ),
    "weibull": Distribution("alpha+ sigma+", lambda a, s: ("weibull_min", a, 0, s), _positive),
    "frechet": Distribution("alpha+ sigma+", lambda a, s: ("invweibull", a, 0, s), _positive),
    "rayleigh": Distribution("sigma+", lambda s: ("rayleigh", 0, s), _positive),
    "loglogistic": Distribution("alpha+ beta+", lambda a, b: ("fisk", b, 0, a), _positive),
    "pareto": Distribution(
        "y_min+ alpha+", lambda least, a: ("pareto", a, 0, least), lambda least, _: (least, _INF)
    ),
    "pareto_type_2": Distribution(
        "mu lambda+ alpha+", lambda mu, s, a: ("lomax", a, mu, s), lambda mu, *_: (mu, _INF)
    ),
    "beta": Distribution("alpha+ beta+", lambda a, b: ("beta", a, b), _unit),
    "beta_proportion": Distribution(
        "mu% kappa+", lambda mu, k: ("beta", mu * k, (1 - mu) * k), _unit
    ),
}
