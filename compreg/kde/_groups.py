"""Read the specimens that a user names, whose rows are held out together."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from compreg._checks.messages import count, first_at, show
from compreg._checks.numbers import Table, as_pandas, in_order
from compreg._numerics import Array

# Holding out a larger share of the rows at once leaves a poor estimate.
_LARGEST_SHARE, _ANY_SPECIMEN = 0.25, 6


def read_groups(groups: Any, table: Table, copies: Array | None) -> Array | None:
    """Number the rows by label, joined by any `copies`; None if all differ."""
    n = len(table.index)
    if np.ndim(groups) != 1 or len(groups) != n:
        raise ValueError(
            f"groups needs a label for each of the {count(n, 'row')}, "
            "as in groups=frame['specimen']."
        )
    if table.labelled:
        groups = in_order(groups, table.index, "groups", "the data's index")
    numbers, labels = pd.factorize(pd.Series(as_pandas(groups)))
    if numbers.min() < 0:
        raise ValueError(
            f"groups has a missing label ({first_at(numbers < 0, table.index)}). Give "
            "a row that has no replicates a label of its own."
        )
    if len(labels) == n:
        return None
    if len(labels) <= len(table.columns):
        raise ValueError(
            f"groups names {count(len(labels), 'specimen')}, too few for "
            f"{len(table.columns)} parts. To compare kinds of rows, estimate a density "
            "for each and use plot_densities."
        )
    sizes = np.bincount(numbers)
    if sizes.max() > max(_LARGEST_SHARE * n, _ANY_SPECIMEN):
        raise ValueError(
            f"The group {show(labels[sizes.argmax()])} has {sizes.max():,} of the "
            f"{n:,} rows, too many to hold out as one specimen. Give a row that has no "
            "replicates a label of its own."
        )
    if copies is None:
        return numbers
    links = sparse.coo_array((np.ones(n), (numbers, n + copies)), (2 * n, 2 * n))
    joined = connected_components(links, directed=False)[1][numbers]
    # Copies in many groups are a common value, and would chain them all together.
    is_chained = np.bincount(joined).max() > 2 * sizes.max() + _ANY_SPECIMEN
    return numbers if is_chained else pd.factorize(joined)[0]
