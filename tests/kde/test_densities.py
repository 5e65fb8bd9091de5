"""What every density must do."""

import pickle
import pickletools

import mpmath
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

from compreg import simplex
from compreg.kde import (
    AdaptiveKDE,
    DirichletKDE,
    LogRatioKDE,
    NormalMixture,
    benchmark_densities,
)
from tests.kde.support import DATA, REFERENCE, load, two_clusters

LAKE = load("arctic_lake")
BUILDERS = {
    "ilr": lambda: LogRatioKDE(LAKE),
    "alr": lambda: LogRatioKDE(LAKE, "samse", "alr"),
    "dirichlet": lambda: DirichletKDE(LAKE.where(LAKE > 0.04, 0)),
    "adaptive": lambda: AdaptiveKDE(LAKE),
    "mixture": lambda: NormalMixture(
        [0.3, 0.7],
        [[1, 0], [-1, 1]],
        [[[1, 0.5], [0.5, 0.5]], np.eye(2) / 4],
        parts=LAKE.columns,
    ),
}


@pytest.fixture(params=BUILDERS, scope="module")
def density(request):
    return BUILDERS[request.param]()


def test_integrates_to_one_and_matches_its_draws(density):
    step = 0.08
    axis = np.arange(-14, 14, step)
    x = simplex.ilr_inv(np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2))
    mass = density.pdf(x, "aitchison") * step**2
    assert_allclose(mass.sum(), 1, 1e-5)
    draws = density.rvs(100_000, rng=0).to_numpy()
    assert_allclose(draws.mean(axis=0), mass @ x, atol=0.003)
    assert_allclose(draws.T @ draws / len(draws), (x.T * mass) @ x, atol=0.003)


def test_lebesgue_density_integrates_to_one_over_the_triangle(density):
    nodes = special.expit(np.arange(-25, 25, 0.125))
    weights = 0.125 * nodes * (1 - nodes)
    u, v = (grid.ravel() for grid in np.meshgrid(nodes, nodes))
    x = np.c_[u, (1 - u) * v, (1 - u) * (1 - v)]
    total = np.outer(weights, weights).ravel() @ (density.pdf(x) * (1 - u))
    assert_allclose(total, 1, 1e-5)


@pytest.mark.parametrize("measure", ["lebesgue", "aitchison"])
def test_regions_hold_their_probability(density, measure):
    values = density.pdf(density.rvs(40_000, rng=5), measure).to_numpy()
    levels = density.hdr_levels([0.5, 0.9], measure, of="estimate")
    assert_allclose((values[:, None] >= levels).mean(axis=0), [0.5, 0.9], atol=0.01)
    assert density.hdr_levels(0.9, measure, of="estimate") == levels[1]


@pytest.mark.parametrize(("n", "d"), [(80, 1), (80, 5), (20_000, 2), (6_000, 3)])
def test_regions_hold_their_probability_at_other_sizes(n, d):
    kde = LogRatioKDE(simplex.ilr_inv(two_clusters(n, d)))
    inside = kde.pdf(kde.rvs(10_000, rng=1)) >= kde.hdr_levels(0.9, of="estimate")
    assert abs(inside.mean() - 0.9) < 0.01


def test_labelled_parts_are_matched_by_name(density):
    expected = density.pdf(LAKE.to_numpy())
    shuffled = LAKE.assign(site="x")[["clay", "site", "sand", "silt"]]
    found = density.pdf(shuffled.set_axis(LAKE.index + 7))
    assert_allclose(found, expected)
    assert found.index.equals(LAKE.index + 7)
    assert density.pdf(shuffled.iloc[3]) == pytest.approx(expected[3])
    assert density.pdf(100 * LAKE.to_numpy()[3]) == pytest.approx(expected[3])
    assert_allclose(density.pdf(shuffled.iloc[3].to_dict()), expected[3])
    assert len(density.pdf(LAKE[:0])) == len(density.rvs(0)) == 0


def test_draws_are_seeded_and_labelled(density):
    draws = density.rvs(5, rng=1)
    pd.testing.assert_frame_equal(draws, density.rvs(5, np.random.default_rng(1)))
    assert list(draws) == density.parts == ["sand", "silt", "clay"]
    assert_allclose(draws.sum(axis=1), 1)


@pytest.mark.parametrize("build", [LogRatioKDE, DirichletKDE, AdaptiveKDE])
def test_subcomposition_is_the_marginal_density(build):
    full = build(load("sim4_n150"))
    part = full._subcomposition([3, 1])
    share = simplex.closure(full.rvs(20_000, rng=0)[["x4", "x2"]])["x4"]
    x = np.linspace(0, 1, 4001)
    cdf = np.cumsum(part.pdf(np.c_[x, 1 - x])) / 4000
    assert stats.kstest(share, lambda t: np.interp(t, x, cdf)).pvalue > 0.01


def test_log_density_far_from_the_data_matches_mpmath():
    kde, far = LogRatioKDE(LAKE, transform="alr"), [1e-200, 1, 1e-30]
    gaps = simplex.alr(LAKE.to_numpy()) - simplex.alr(far)
    squares = np.einsum("ij,ij->i", gaps @ np.linalg.inv(kde.bw), gaps)
    mean = mpmath.fsum(mpmath.exp(-q / 2) for q in squares) / len(LAKE)
    scale = 2 * mpmath.pi * mpmath.sqrt(np.linalg.det(kde.bw)) * mpmath.fprod(far)
    assert kde.logpdf(far) == pytest.approx(float(mpmath.log(mean / scale)), 1e-11)
    assert kde.logpdf(far) < -1e5


def test_log_ratio_density_vanishes_on_the_boundary():
    kde = LogRatioKDE(LAKE)
    assert kde.pdf([0, 0.5, 0.5]) == kde.pdf([1, 0, 0], "aitchison") == 0


def test_estimate_is_independent_of_the_callers_arrays():
    data, matrix = LAKE.to_numpy(copy=True), np.eye(2)
    kde = LogRatioKDE(data, matrix)
    assert_array_equal(data, LAKE)
    before = kde.pdf([1, 2, 3])
    data[:], matrix[:], kde.bw[:] = 1, 5, 5
    assert kde.pdf([1, 2, 3]) == before


def test_pickle_names_nothing_private(density):
    saved = pickle.dumps(density)
    words = [arg for _, arg, _ in pickletools.genops(saved) if isinstance(arg, str)]
    assert [w for w in words if "compreg" in w or "pandas" in w] == ["compreg.kde"]
    assert_array_equal(pickle.loads(saved).pdf(LAKE), density.pdf(LAKE))


def test_reads_format_1():
    normal, dirichlet, mixture = pickle.loads((DATA / "format_1.pickle").read_bytes())
    expected, points = (
        REFERENCE["skye_afm"]["independent"],
        REFERENCE["skye_afm"]["points"],
    )
    assert_allclose(normal.pdf(points), expected["plugin"]["density_lebesgue"], 1e-6)
    assert_allclose(
        dirichlet.pdf(points), expected["dirichlet"]["density_lebesgue"], 1e-6
    )
    assert_allclose(mixture.pdf(points), benchmark_densities()[3].pdf(points))
    assert "A/M" in normal.summary().as_text()
    with pytest.raises(ValueError, match=r"format 3.*Upgrade"):
        normal.__setstate__({"format": 3})


def test_format_1_keeps_its_regions_when_saved_again():
    old = pickle.loads((DATA / "format_1.pickle").read_bytes())[0]
    again, new = pickle.loads(pickle.dumps(old)), LogRatioKDE(load("skye_afm"))
    assert again.__getstate__()["format"] == 2
    assert_allclose(again.hdr_levels(0.9), new.hdr_levels(0.9, of="estimate"), 0.05)
    assert_allclose(again.hdr_levels(0.9, of="population"), new.hdr_levels(0.9))
    pd.testing.assert_series_equal(again.outliers(), new.outliers())


def test_reads_format_2():
    for saved in pickle.loads((DATA / "format_2.pickle").read_bytes()):
        density = pickle.loads(saved["pickle"])
        assert_allclose(density.logpdf(LAKE), saved["logpdf"])
        assert_allclose(density.loo_logpdf()["r7"], saved["loo"])
        assert_allclose(density.hdr_levels([0.5, 0.9]), saved["levels"])


@pytest.mark.parametrize(
    "index",
    [
        pd.Index([f"r{i}" for i in range(39)], name="id"),
        pd.date_range("2020-03-20", periods=39, tz="Europe/Madrid"),
        pd.period_range("2020-01", periods=39, freq="M"),
        pd.MultiIndex.from_product([list("abc"), pd.date_range("2020", periods=13)]),
    ],
)
def test_index_is_saved_as_plain_values(index):
    saved = pickle.dumps(LogRatioKDE(LAKE.set_axis(index), "normal"))
    assert b"pandas" not in saved
    found = pickle.loads(saved).outliers().index
    assert found.equals(index)
    assert found.names == index.names


def test_summary_reports_the_fit_and_keeps_names_as_text():
    kde = LogRatioKDE(LAKE.rename(columns={"sand": "<b>&"}), transform="alr")
    summary = kde.summary()
    assert summary.tables[2].data[1] == ["<b>&/clay", *(f"{h:.4f}" for h in kde.bw[0])]
    assert "Plug-in" in summary.as_text()
    assert "&lt;b&gt;&amp;" in summary.as_html()
    assert repr(kde) == "<LogRatioKDE of <b>&, silt, clay: 39 rows, plugin bandwidth>"
