"""What small samples do to a fit's covariance: its bias, and its own error.

A source of error gives, for contrasts C whose variances are 1, the `variance` of each
one's estimated variance. For their whole estimated covariance S it gives two `moments`,
Var(tr S) and Σ Var(S_ab), from which Kenward and Roger (1997) also work. Its `bound` is
a matrix B with variance ≤ c' B c, for c a contrast in its axes; for levels' means it is
exact.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from compreg._numerics import Array

# Past these degrees of freedom, one law serves for all the rows of a prediction.
_AMPLE = 1000


@dataclass(frozen=True)
class Wishart:
    """A covariance Σ ⊗ I in the `axes`, θ × r, with Σ of `size`, estimated on `df`."""

    axes: Array
    df: float
    size: int = 1

    def variance(self, contrasts: Array) -> Array:
        return 2 * ((contrasts @ self.axes) ** 2).sum(axis=1) ** 2 / self.df

    def moments(self, contrasts: Array) -> tuple[float, float]:
        loadings = contrasts @ self.axes
        d, p = self.size, loadings.shape[1] // self.size
        split = (loadings.T @ loadings).reshape(d, p, d, p)
        across, within = np.einsum("apbp->ab", split), np.einsum("apar->pr", split)
        turned = np.einsum("bpar,brap->", split, split)
        return 2 * (across**2).sum() / self.df, (turned + (within**2).sum()) / self.df

    @property
    def bound(self) -> Array:
        return np.eye(self.axes.shape[1]) * 2 / self.df


@dataclass(frozen=True)
class Variations:
    """An error Σ_j z_j D_j in the `axes`, with z standard normal and D as J × r × r."""

    axes: Array
    changes: Array

    def variance(self, contrasts: Array) -> Array:
        loadings = contrasts @ self.axes
        each = np.einsum("jnr,nr->jn", loadings @ self.changes, loadings)
        return (each**2).sum(axis=0)

    def moments(self, contrasts: Array) -> tuple[float, float]:
        loadings = contrasts @ self.axes
        each = loadings @ self.changes @ loadings.T
        return (np.einsum("jaa->j", each) ** 2).sum(), (each**2).sum()

    @cached_property
    def bound(self) -> Array:
        flat = self.changes.reshape(-1, self.axes.shape[1])
        return flat.T @ flat


@dataclass(frozen=True)
class UnitVariations:
    """A sum of independent units' t t', with √2 Cov(t) = F' F for `factors` F.

    Those are units × s × r. For many parameters, they take less room than changes.
    """

    axes: Array
    factors: Array

    def _projected(self, contrasts: Array) -> Array:
        flat = self.factors.reshape(-1, self.axes.shape[1]) @ (contrasts @ self.axes).T
        return flat.reshape(*self.factors.shape[:2], -1)

    def variance(self, contrasts: Array) -> Array:
        return ((self._projected(contrasts) ** 2).sum(axis=1) ** 2).sum(axis=0)

    def moments(self, contrasts: Array) -> tuple[float, float]:
        loadings = self._projected(contrasts)
        each = loadings @ loadings.mT
        squares = (each**2).sum()
        return squares, (squares + (np.einsum("gaa->g", each) ** 2).sum()) / 2

    @cached_property
    def bound(self) -> Array:
        factors, r = self.factors, self.axes.shape[1]
        cubes = factors @ factors.mT @ factors
        return factors.reshape(-1, r).T @ cubes.reshape(-1, r)


@dataclass(frozen=True)
class Listed:
    """What is kept of `UnitVariations`, which describe rows, once those are removed.

    `axes` writes a contrast in terms of the parameters, each in units of its standard
    error. They keep their own `variances`, and some `sets` of them their moments. Any
    other contrast gets the average of the parameters that it involves.
    """

    axes: Array
    variances: Array
    sets: dict[tuple[int, ...], tuple[float, float]]

    def variance(self, contrasts: Array) -> Array:
        shares = (contrasts @ self.axes) ** 2
        return shares @ self.variances / shares.sum(axis=1)

    def moments(self, contrasts: Array) -> tuple[float, float]:
        shares, q = ((contrasts @ self.axes) ** 2).sum(axis=0), len(contrasts)
        involved = tuple(np.flatnonzero(shares > 1e-12 * shares.max()).tolist())
        if len(involved) == q and involved in self.sets:
            return self.sets[involved]
        worst = self.variance(contrasts).max()
        return q * (q + 1) / 2 * worst, q * (q + 1) / 2 * worst

    @property
    def bound(self) -> Array:
        return np.diag(self.variances)


Source = Wishart | Variations | UnitVariations | Listed


@dataclass(frozen=True)
class Correction:
    """A fit's covariance as small samples leave it. Matrices are roots, θ × anything.

    `root` is the covariance without its bias. The `sources` of its error are measured
    against the `working` one, and a contrast takes the largest. `lost` is the part of
    that which no residual can show.

    The precision's estimate needs a `shift`. What is then left of its `bias`, and the
    `excess` of its variance, set the skew and the tails of its law; `power` is its
    link's. `method` is for the summary. Fixed effects make the mean's coefficients
    too large by the share `inflation`; absorbed within clusters, their error is hidden.
    """

    root: Array
    working: Array
    sources: tuple[Source, ...]
    lost: Array
    shift: Array
    bias: Array
    excess: Array
    power: int
    method: str
    inflation: float = 0.0
    hides_levels: bool = False

    @cached_property
    def is_slight(self) -> bool:
        """Whether every contrast has ample degrees of freedom."""
        bounds = (source.bound for source in self.sources)
        norms = (min(b.trace(), abs(b).sum(axis=1).max()) for b in bounds)
        most = max(norms, default=0)
        # An excess e in a variance v comes from about v / (2 e) degrees of freedom.
        excess = np.linalg.solve(self.working, self.excess)
        return max(most, 4 * (excess**2).sum()) < 2 / _AMPLE and not self.lost.size

    def without_rows(self, slopes: Array, sets: list[list[int]]) -> "Correction":
        """Keep only what the parameters, with these `slopes`, and their `sets` need."""
        sizes = np.linalg.norm(slopes @ self.working, axis=1)

        def listed(source: Source) -> Source:
            if not isinstance(source, UnitVariations):
                return source
            each = {tuple(sorted(at)): self.whitened(slopes[at]) for at in sets if at}
            return Listed(
                np.linalg.pinv(slopes / sizes[:, None]),
                source.variance(slopes / sizes[:, None]),
                {at: source.moments(contrasts) for at, contrasts in each.items()},
            )

        return replace(self, sources=tuple(map(listed, self.sources)))

    def whitened(self, gradients: Array) -> Array:
        """Contrasts that span the same, with a working covariance of I."""
        loadings = gradients @ self.working
        lengths = np.linalg.norm(loadings, axis=1, keepdims=True) + 1e-300
        _, sizes, axes = np.linalg.svd(loadings / lengths, full_matrices=False)
        return np.linalg.solve(self.working.T, axes[sizes > 1e-12 * sizes[0]].T).T


def stretch(plain: Array, wanted: Array, least: float = 0) -> Array:
    """The matrix M with M plain M' = wanted that favours no coordinates.

    No variance is multiplied by less than `least`.
    """
    root = np.linalg.cholesky(plain)
    inverse = np.linalg.inv(root)
    sizes, axes = np.linalg.eigh(inverse @ wanted @ inverse.mT)
    return (root @ axes * np.sqrt(sizes.clip(least))[..., None, :]) @ axes.mT @ inverse
