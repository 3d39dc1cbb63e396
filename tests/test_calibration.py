"""A small slice of `python -m benchmarks.calibration`."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from benchmarks.calibration import CORE, LEVEL, calibrate, p_values


@pytest.mark.parametrize("name", CORE)
def test_ranks_are_uniform(name):
    with ThreadPoolExecutor(1) as executor:
        tests = p_values(calibrate(name, 12, executor))
    assert tests.min() > LEVEL / len(tests) / len(CORE)


def test_the_check_fails_without_a_jacobian_term():
    assert p_values(calibrate("bernoulli", 12, broken=True)).min() < 1e-6
