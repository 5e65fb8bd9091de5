import subprocess
import sys
from itertools import combinations

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.collections import PathCollection
from matplotlib.contour import ContourSet
from numpy.testing import assert_allclose

from compreg.kde import (
    AdaptiveKDE,
    DirichletKDE,
    LogRatioKDE,
    NormalMixture,
    benchmark_densities,
    ise_study,
    plot_densities,
    plot_ise,
)
from tests.kde.support import load

LAKE = load("arctic_lake")


def corners(ax):
    return [ax.get_tlabel(), ax.get_llabel(), ax.get_rlabel()]


def share_inside(ax, shares):
    """The share of the compositions that each contour, as drawn, encloses."""
    (lines,) = (c for c in ax.collections if isinstance(c, ContourSet) and not c.filled)
    xy = ax.transProjection.transform(np.asarray(shares))
    crossings = [
        sum(type(path)(ring).contains_points(xy) for ring in path.to_polygons())
        for path in lines.get_paths()
    ]
    return [np.mean(count % 2) for count in crossings][::-1]


@pytest.mark.parametrize("measure", ["lebesgue", "aitchison"])
def test_contours_enclose_what_their_labels_say(measure):
    kde = LogRatioKDE(load("sim3_n200"))
    (ax,) = kde.plot(probs=[0.9, 0.5], measure=measure, of="estimate").axes
    assert_allclose(share_inside(ax, kde.rvs(10_000, rng=3)), [0.5, 0.9], atol=0.015)
    assert {text.get_text() for text in ax.texts} == {"50%", "90%"}
    assert measure.capitalize() in ax.get_legend().get_title().get_text()
    assert corners(ax) == ["x1", "x2", "x3"]


def test_concentrated_data_is_zoomed_and_resolved():
    kde = DirichletKDE(np.random.default_rng(0).dirichlet([9e4, 30, 12], 200))
    (ax,) = kde.plot(probs=[0.9], measure="aitchison", of="estimate").axes
    assert ax.get_tlim()[0] > 0.99
    assert_allclose(share_inside(ax, kde.rvs(10_000, rng=3)), [0.9], atol=0.015)


def test_trace_part_is_magnified_and_says_so():
    kde = LogRatioKDE(load("sim3_n200") * [1, 1, 3e-6])
    (ax,) = kde.plot(probs=[0.9], of="estimate").axes
    assert corners(ax) == ["x1", "x2", "x3 × 10⁵"]
    draws = kde.rvs(10_000, rng=3) * [1, 1, 1e5]
    assert_allclose(share_inside(ax, draws), [0.9], atol=0.015)
    assert corners(kde.plot(magnify=False).axes[0]) == kde.parts


def test_points_are_the_data():
    (ax,) = DirichletKDE(LAKE).plot().axes
    shares = LAKE.div(LAKE.sum(axis=1), axis=0).to_numpy()
    assert_allclose(
        ax.collections[-1].get_offsets(), ax.transProjection.transform(shares)
    )


@pytest.mark.parametrize("estimator", [LogRatioKDE, DirichletKDE, AdaptiveKDE])
def test_two_parts_give_the_density_curve(estimator):
    kde = estimator(LAKE[["sand", "clay"]])
    (ax,) = kde.plot().axes
    x, y = ax.lines[0].get_xydata()[500:-500].T
    assert_allclose(y, kde.pdf(np.c_[x, 1 - x]), 1e-6)
    assert ax.get_xlabel() == "sand / (sand + clay)"
    assert "Lebesgue" in ax.get_ylabel()


@pytest.mark.parametrize(
    ("names", "expected"),
    [("abcd", ["abc", "abd", "acd", "bcd"]), ("abcdefg", ["abc", "def", "efg"])],
)
def test_more_parts_give_subcompositions(names, expected):
    shares = np.random.default_rng(0).dirichlet(np.full(len(names), 3), 40)
    kde = LogRatioKDE(pd.DataFrame(shares, columns=list(names)))
    assert ["".join(corners(ax)) for ax in kde.plot().axes] == expected
    assert corners(kde.plot(parts=["d", 0, "b"]).axes[0]) == ["d", "a", "b"]


def test_draws_zeros_and_awkward_names_on_given_axes():
    data = LAKE.assign(rest=0.0).rename(columns={"silt": r"$\nonsense$"})
    data.iloc[0] = [0, 0, 0, 1]
    figure, (left, _) = plt.subplots(1, 2)
    assert DirichletKDE(data, 0.02).plot(left, parts=[0, 1, 2]) is figure
    figure.canvas.draw()
    assert sorted(ax.name for ax in figure.axes) == ["rectilinear", "ternary"]


def group(alphas, n=60):
    shares = np.random.default_rng(0).dirichlet(alphas, n)
    return pd.DataFrame(shares, columns=["a", "b", "c"])


def dots(ax):
    return [c.get_offsets() for c in ax.collections if isinstance(c, PathCollection)]


def test_default_contours_are_the_populations():
    kde = LogRatioKDE(LAKE)
    new = kde.rvs(10_000, rng=3)
    expected = np.mean(kde.pdf(new) >= kde.hdr_levels(0.9))
    assert_allclose(share_inside(kde.plot(probs=[0.9]).axes[0], new), expected, 0.01)


def test_axes_keep_one_magnification_and_match_parts_by_name():
    poor, rich = group([600, 400, 0.6 * 5]), group([600, 400, 2.1 * 5])
    figure, plain = plt.subplots()
    LogRatioKDE(poor).plot(plain, label="poor")
    LogRatioKDE(rich[["c", "a", "b"]]).plot(plain, label="_$rich$", color="red")
    (ax,) = figure.axes
    assert corners(ax) == ["a", "b", "c × 10²"]
    for drawn, data in zip(dots(ax), (poor, rich), strict=True):
        assert_allclose(drawn, ax.transProjection.transform(data * [1, 1, 100]))
    key = ax.get_legend()
    assert [text.get_text() for text in key.texts[-2:]] == ["poor", r" _\$rich\$"]
    assert key.legend_handles[-1].get_color() == (1, 0, 0)
    with pytest.raises(ValueError, match="show a, b, c, not sand"):
        LogRatioKDE(LAKE).plot(ax)


@pytest.mark.parametrize("second", [[400, 80, 30], [5, 5, 5]])
def test_zoom_widens_to_hold_every_group(second):
    (ax,) = LogRatioKDE(first := group([900, 50, 40])).plot().axes
    assert ax.get_tlim()[0] > 0.8
    LogRatioKDE(group(second)).plot(ax)
    least = [ax.get_tlim()[0], ax.get_llim()[0], ax.get_rlim()[0]]
    assert (pd.concat([first, group(second)]).min() >= least).all()


def test_labels_hide_no_point_and_no_other_label():
    figure = LogRatioKDE(group([4, 6, 5], 150)).plot()
    figure.canvas.draw()
    (ax,) = figure.axes
    boxes = [text.get_window_extent() for text in ax.texts]
    assert len(boxes) >= 2
    assert not any(one.overlaps(other) for one, other in combinations(boxes, 2))
    assert not any(b.count_contains(ax.transData.transform(*dots(ax))) for b in boxes)


def test_groups_are_told_by_markers_and_their_levels_by_dashes():
    first, second = (LogRatioKDE(group([20, 20 + 4 * k, 20])) for k in range(2))
    (together,) = plot_densities({"one": first, "two": second}).axes
    (in_turn,) = first.plot(probs=[0.5, 0.9], label="one").axes
    second.plot(in_turn, probs=[0.5, 0.9], label="two")
    for ax in (together, in_turn):
        assert not ax.texts
        assert len(dots(ax)) == 2
        lines = [c for c in ax.collections if isinstance(c, ContourSet)][1::2]
        solid = [[d is None for _, d in c.get_linestyle()] for c in lines]
        assert solid == [[False, True]] * 2
        one, two = ax.get_legend().legend_handles[2:]
        assert one.get_marker() != two.get_marker()


def test_two_part_groups_share_their_axis():
    first, second = group([900, 50, 1]), group([500, 200, 1])
    (ax,) = LogRatioKDE(first[["a", "b"]]).plot().axes
    LogRatioKDE(second[["b", "a"]]).plot(ax)
    x, y = ax.lines[1].get_xydata().T
    assert abs(x[np.nanargmax(y)] - 5 / 7) < 0.02
    assert ax.get_xlim()[0] < 0.68 < 0.96 < ax.get_xlim()[1]


def test_empty_slivers_in_the_corners_are_not_drawn():
    truth = NormalMixture(
        [0.999, 0.001], [[0, 0]] * 2, [np.eye(2) / 99, 30 * np.eye(2)]
    )
    assert truth.pdf([1, 1e-7, 1e-7]) > truth.hdr_levels(0.95)
    assert truth.plot().axes[0].get_tlim()[0] > 0.15


def test_box_plots_show_the_medians():
    study = ise_study(
        benchmark_densities()[:2], ["normal", "plugin"], n_samples=5, rng=0
    )
    ax = plot_ise(study).axes[1]
    assert ax.get_title() == "correlated normal"
    assert [label.get_text() for label in ax.get_xticklabels()] == ["normal", "plugin"]
    drawn = {y for line in ax.lines for y in line.get_ydata()}
    assert set(study[10:].groupby("method").ise.median()) <= drawn


def test_matplotlib_is_loaded_only_to_plot():
    code = "import sys, compreg.kde; sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
