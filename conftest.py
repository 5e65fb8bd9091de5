"""Settings shared by the tests and the docstring examples."""

import os
from collections.abc import Iterator

import matplotlib.pyplot as plt
import pytest
from hypothesis import settings

os.environ["MPLBACKEND"] = "Agg"
plt.switch_backend("Agg")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _close_figures() -> Iterator[None]:
    yield
    plt.close("all")
