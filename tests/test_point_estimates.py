"""The benchmarks fail when they should."""

from benchmarks import report
from benchmarks.point_estimates import faults, markdown


def results(estimate, ess=2000):
    ours = {"estimates": {"b_x": 1.0, "shape": 9.0}, "sds": {"b_x": 0.1, "shape": 1.0}, "ess": ess}
    theirs = {"status": "ok", "seconds": 6.0, "estimates": {"b_x": estimate}}
    tools = {"lme4": {"status": "capped", "cap": 120}, "glmmTMB": theirs}
    return {"survey": tools | {"stanli": {"status": "ok", "seconds": 2.0, **ours}}}


def test_a_posterior_that_disagrees_or_is_short_of_ess_is_a_fault():
    assert faults(results(1.04)) == []
    assert faults(results(1.06)) == ["survey: b_x on stanli disagrees"]
    assert faults(results(1.0, ess=900)) == ["survey: the bulk ESS on stanli is 900"]


def test_the_table_compares_with_the_quicker_rival():
    table = markdown(results(1.0), ["lme4", "glmmTMB", "stanli"])
    assert "| survey | over 120 | 6.0 | 2.0 | 2,000 | 3.00 |" in table


def test_a_posterior_that_disagrees_with_a_bayesian_peers_is_a_fault():
    def found(mean, rhat=1.0):
        ours = {"status": "ok", "coefficients": [[1.0, 0.1]]}
        theirs = {"status": "ok", "rhat": rhat, "coefficients": [[mean, 0.1]]}
        return report.faults({"cbpp": {"stanli": ours, "brms": theirs}})

    assert found(1.04) == found(1.06, rhat=1.2) == []
    assert found(1.06) == ["cbpp: a coefficient is 0.6 sds from a peer's"]
    assert report.faults({"cbpp": {"stanli": {"status": "failed"}}}) == ["cbpp: failed"]
