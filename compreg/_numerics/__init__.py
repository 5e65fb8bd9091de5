"""Numerical tools on bare arrays, with no statistics in them."""

from typing import Any

import numpy as np

Array = np.ndarray[Any, np.dtype[Any]]
Seed = int | np.random.Generator | None
