import warnings

import matplotlib.pyplot as plt
import pytest


@pytest.fixture(autouse=True)
def no_stray_warning_or_figure():
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        yield
    plt.close("all")
