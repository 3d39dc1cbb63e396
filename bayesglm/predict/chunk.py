"""A few rows with their linear predictors, and the quantities that follow from them."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from bayesglm.errors import BayesGLMError, DataError, rows
from bayesglm.families import links
from bayesglm.families.family import Values
from bayesglm.families.laws import Categorical, Law
from bayesglm.predict.averaging import Spread
from bayesglm.predict.likelihood import Etas, parameter_values, response_law, row_log_lik
from bayesglm.spec import Design, Draws, Spec


@dataclass(frozen=True, eq=False)
class Chunk:
    """Every method gives an array that broadcasts to (draw, row), or to (draw, row, category).

    Attributes
    ----------
    rows
        The positions of these rows among all that are predicted.
    spread
        The normal terms to average over, on top of `etas`.
    shift, scale
        For autocorrelated residuals, what the series adds to the mean, and the sigma about that.
    """

    rows: np.ndarray
    spec: Spec
    design: Design
    draws: Draws
    etas: Etas
    spread: Spread = field(default_factory=Spread)
    shift: np.ndarray | None = None
    scale: np.ndarray | None = None

    @property
    def shape(self) -> tuple[int, int]:
        return next(iter(self.etas.values())).shape

    def values(self, etas: Etas | None = None) -> Values:
        """The family's parameters, with the terms to average over at zero."""
        values = parameter_values(self.spec, self.design, self.draws, etas or self.etas)
        if self.shift is not None:
            mean = values["mu"] + self.shift
            values = Values(values | {"mu": mean, "eta": mean})
        if self.scale is not None:
            values["sigma"] = self.scale
        return values

    def law(self, etas: Etas | None = None) -> Law:
        """The response's distribution before censoring, with those terms at zero."""
        return response_law(self.spec.family, self.design, self.values(etas))

    def linpred(self, dpar: str) -> np.ndarray:
        eta = self.etas[dpar]
        if dpar == "mu" and self.spec.family.thresholds and "b" in self.draws:
            # The reported thresholds go with columns that are not centred.
            return eta + (self.draws["b"] @ self.spec.predictors[dpar].means)[:, None]
        if dpar == "mu" and self.shift is not None and self.spec.link(dpar) is links.identity:
            return eta + self.shift
        return eta

    def parameter(self, dpar: str) -> np.ndarray:
        """A family parameter on its own scale, before any `rate()` or `se()`."""
        spec = self.spec
        if dpar not in self.etas:
            return np.array(spec.fixed[dpar]) if dpar in spec.fixed else self.draws[dpar][:, None]
        if dpar == "mu" and spec.family.thresholds:
            return self.linpred(dpar)
        value = self._inverse(dpar)
        return value + self.shift if dpar == "mu" and self.shift is not None else value

    def epred(self) -> np.ndarray:
        """The response's mean, or each category's probability."""
        if not self.spread:
            return _expected(self.law())
        self._check_mean_exists()
        values = self.values()
        if "mu" in self.etas and self._law_of(values).mean() is values["mu"]:
            return self.parameter("mu") * self.design.columns.get("rate", 1)
        return self.spread.average(lambda etas: _expected(self.law(etas)), self.etas)

    def variance(self) -> np.ndarray:
        if not self.spread:
            return self.law().variance()
        mean = self.epred()

        def square(etas: Etas) -> np.ndarray:
            law = self.law(etas)
            return law.variance() + (law.mean() - mean) ** 2

        return self.spread.average(square, self.etas)

    def log_average(self, of_law: Callable[[Law], np.ndarray]) -> np.ndarray:
        """A log probability of the response, averaged over `spread`."""
        chunk = self._folded()
        return chunk.spread.log_average(lambda etas: of_law(chunk.law(etas)), chunk.etas)

    def log_lik(self) -> np.ndarray:
        chunk, columns = self._folded(), dict(self.design.columns)
        # A weight counts the whole row, so it applies after the average.
        weights = columns.pop("weights", None)
        plain = replace(self.design, columns=columns)
        terms = chunk.spread.log_average(
            lambda etas: row_log_lik(self.spec.family, plain, chunk.values(etas)), chunk.etas
        )
        return terms if weights is None else np.where(weights > 0, weights * terms, 0.0)

    def simulate(self, rng: np.random.Generator) -> np.ndarray:
        """Responses, with categories as 1 to K. Nothing is censored."""
        values = self.values(self.spread.drawn(self.etas, rng))
        self._check_range(values)
        y = self._law_of(values).sample(rng, self.shape)
        return np.asarray(y, dtype=np.int64 if self.spec.family.support.whole else float)

    def _law_of(self, values: Values) -> Law:
        return response_law(self.spec.family, self.design, values)

    def _inverse(self, dpar: str) -> np.ndarray:
        link, eta, spread = self.spec.link(dpar), self.etas[dpar], self.spread.only([dpar])
        if link is links.identity or not spread:
            return link.inverse(eta)
        if link is links.log:
            return np.exp(eta + spread.variance(dpar) / 2)
        self._check_mean_exists()
        return spread.average(lambda etas: link.inverse(etas[dpar]), self.etas)

    def _folded(self) -> "Chunk":
        """A normal term in the mean of a normal response only widens it."""
        spec = self.spec
        normal = spec.family.is_normal and spec.link("mu") is links.identity
        if not normal or self.spread.dpars != ["mu"] or "lb" in self.design:
            return self
        scale = np.sqrt(self.values()["sigma"] ** 2 + self.spread.variance("mu"))
        return replace(self, spread=Spread(), scale=scale)

    def _check_mean_exists(self) -> None:
        dpars = self.spread.dpars
        if any(self.spec.link(dpar) is links.inverse for dpar in dpars):
            why = "the inverse of a normal effect has no mean"
        elif self.spec.family.logged and "sigma" in dpars and "ub" not in self.design:
            why = "a normal effect on log(sigma) makes this family's mean infinite"
        else:
            return
        raise BayesGLMError(
            f"there is no average over the terms left out, because {why}. Keep them in "
            "re_formula, or take quantiles of posterior_predict."
        )

    def _check_range(self, values: Values) -> None:
        """Some links let mu leave its range, where the family has no distribution."""
        if "mu" not in self.etas or self.spec.family.thresholds:
            return
        support, mu = self.spec.family.parameter("mu").support, values["mu"]
        if (outside := ((mu < support.lower) | (mu > support.upper)).any(axis=0)).any():
            raise DataError(
                f"the {self.spec.family.name} family needs a mean among {support.words}, but the "
                f"{self.spec.link_name} link gives others for {rows(self.design.index[outside])}. "
                "Predict nearer to the data, or refit with the family's default link."
            )


def _expected(law: Law) -> np.ndarray:
    return law.probabilities if isinstance(law, Categorical) else law.mean()
