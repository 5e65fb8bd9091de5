"""Settings shared by the tests and the docstring examples."""

import os
from collections.abc import Iterator

import matplotlib.pyplot as plt
import pytest
from hypothesis import settings
from threadpoolctl import threadpool_limits

os.environ["MPLBACKEND"] = "Agg"
plt.switch_backend("Agg")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def _one_thread() -> None:
    """Parallel test workers would fight over the cores; one test asks for threads."""
    threadpool_limits(1)


@pytest.fixture(autouse=True)
def _close_figures() -> Iterator[None]:
    yield
    plt.close("all")
