"""The simplex transforms."""

from functools import partial

import numpy as np
from skbio.stats import composition

from benchmarks.data import rows
from benchmarks.harness import Case
from compreg import simplex


def cases():
    for n, parts in [(100, 5), (10**6, 5), (10**5, 50)]:
        x = np.random.default_rng(0).dirichlet(np.ones(parts), n)
        zeros = x * (x > 0.01 / parts)
        work = dict.fromkeys(("closure", "alr", "clr", "ilr"), x)
        work |= {
            f"{name}_inv": getattr(simplex, name)(x) for name in ("alr", "clr", "ilr")
        }
        size = f"{rows(n)} × {parts}"
        for name, values in work.items():
            ours, theirs = (
                partial(getattr(module, name), values)
                for module in (simplex, composition)
            )
            yield Case(f"{name}, {size}", ours, "scikit-bio", theirs)
        ours = partial(simplex.replace_zeros, zeros, 1e-4)
        yield Case(
            f"replace_zeros, {size}",
            ours,
            "scikit-bio",
            partial(composition.multi_replace, zeros, 6.5e-5),
        )
