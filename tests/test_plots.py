"""Plots by group, their bands and scales, and the room that their labels get."""

from functools import cache
from itertools import combinations

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from IPython.core.formatters import HTMLFormatter
from matplotlib.collections import PathCollection
from matplotlib.colors import to_hex
from numpy.testing import assert_allclose
from scipy import stats

import compreg
from compreg.plots.means import means_plot
from tests.helpers import FRAME, GROUPED, fitted

SHORE = compreg.datasets.rocky_shore()


@cache
def shore(formula="cover ~ days * colour * region | days", **keywords):
    return compreg.BetaModel.from_formula(formula, SHORE).fit(**keywords)


def beta(formula, **columns):
    return compreg.BetaModel.from_formula(formula, FRAME.assign(**columns)).fit()


def points(ax):
    return [
        v for v in ax.lines if v.get_ls() == "None" and v.get_markeredgewidth() == 0
    ]


def curves(ax):
    return [line for line in ax.lines if line.get_zorder() == 4]


def scattered(ax):
    return [one for one in ax.collections if isinstance(one, PathCollection)]


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def extent(band):
    heights = band.get_paths()[0].vertices[:, 1]
    return heights.min(), heights.max()


def assert_shows(dots, curve, fit, **cell):
    rows = SHORE[(SHORE[list(cell)] == pd.Series(cell)).all(axis=1)]
    assert_allclose(dots.get_xydata(), rows[["days", "cover"]])
    assert_allclose(curve.get_ydata(), fit.predict({"days": curve.get_xdata(), **cell}))


def assert_legible(figure):
    """Nothing is clipped, no ticks collide, and the data have the larger room."""
    figure.draw_without_rendering()
    box, (width, height) = figure.get_tightbbox(), figure.get_size_inches()
    assert min(box.x0, box.y0, width - box.x1, height - box.y1) > -0.01
    for ax in figure.axes:
        for axis in (ax.xaxis, ax.yaxis):
            low, high = sorted(axis.get_view_interval())
            along = int(axis is ax.yaxis)
            boxes = [
                label.get_window_extent()
                for label in axis.get_ticklabels()
                if low <= label.get_position()[along] <= high
                and label.get_rotation() != 45
            ]
            assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))
    assert sum(np.prod(ax.get_position().size) for ax in figure.axes) > 0.35


def test_a_curve_is_drawn_over_its_own_rows():
    (ax,) = shore().plot_fit("days", at={"colour": "W", "region": "P"}).axes
    assert_shows(*points(ax), *curves(ax), shore(), colour="W", region="P")
    assert not scattered(ax)

    (ax,) = shore().plot_fit("days", at={"colour": "W"}).axes
    assert_shows(*points(ax), *curves(ax), shore(), colour="W", region="N")
    assert len(scattered(ax)[0].get_offsets()) == 42
    assert "region = N; rows at other levels are hollow" in ax.get_title("right")


@pytest.mark.parametrize(("at", "count"), [({"days": 30}, 24), ({"days": 31}, 168)])
def test_a_number_picks_rows_only_if_they_have_it(at, count):
    (ax,) = shore("cover ~ days + colour").plot_fit("colour", at=at).axes
    assert len(points(ax)[0].get_xdata()) == count


def test_groups_by_colour_and_by_panel():
    axes = shore().plot_fit("days", by="colour", panels="region").axes
    for ax, region in zip(axes, "NP", strict=True):
        assert ax.get_title() == f"region = {region}"
        for *drawn, colour in zip(points(ax), curves(ax), "BW", strict=True):
            assert_shows(*drawn, shore(), colour=colour, region=region)
        assert [v.get_color() for v in points(ax)] == ["#0072B2", "#E69F00"]
        assert ax.get_ylim() == axes[0].get_ylim()
        assert ax.get_ylim()[1] > SHORE.cover.max()
    assert legend(axes[1]) == ["B", "W"]
    inks = [line.get_color() for line in axes[1].get_legend().get_lines()]
    assert inks == [line.get_color() for line in curves(axes[1])]
    assert_legible(axes[0].figure)


def test_parts_by_group_get_a_panel_each():
    fit = fitted("dirichlet")
    axes = fit.plot_fit("x", by="g", at={"z": 1.0}).axes
    assert [ax.get_title() for ax in axes] == ["a", "b", "c"]
    x, y = curves(axes[2])[1].get_data()
    assert_allclose(y, fit.predict({"x": x, "z": 1.0, "g": "v"})["c"])
    assert_allclose(x[[0, -1]], FRAME.x[FRAME.g == "v"].agg(["min", "max"]))


def test_rows_go_with_the_nearest_value_of_a_number():
    fit = beta("y ~ x * z")
    (ax,) = fit.plot_fit("x", by="z", at={"z": [1, 2]}).axes
    assert_allclose(points(ax)[0].get_ydata(), FRAME.y[FRAME.z < 1.5])
    assert legend(ax) == ["1", "2"]
    assert len(curves(fit.plot_fit("x", by="z").axes[0])) == 3


def test_a_named_grouping_shows_its_own_effects():
    fit = shore("cover ~ days + (1 | pad)")
    (ax,) = fit.plot_fit("days", by="pad", at={"pad": [9, 21]}).axes
    assert_shows(points(ax)[1], curves(ax)[1], fit, pad=21)


def test_a_nested_group_needs_its_parent():
    fit = compreg.LogRatioModel.from_formula("y ~ x + (1 | site/plot)", GROUPED).fit()
    with pytest.raises(ValueError, match="also needs site; give it in at="):
        fit.plot_fit(by="plot")
    x, y = curves(fit.plot_fit(by="plot", at={"site": 3}).axes[0])[1].get_data()
    assert_allclose(y, fit.predict({"x": x, "site": 3, "plot": 1}))


def test_repeated_calls_get_colours_and_a_legend():
    _, (ax, named, parts) = plt.subplots(3)
    for colour in "BW":
        shore().plot_fit("days", ax=ax, at={"colour": colour, "region": "P"})
        shore().plot_fit("region", ax=named, at={"colour": colour}, label=f"_{colour}")
    assert legend(ax) == ["B", "W"]
    assert ax.get_title("right") == "at region = P"
    assert len({line.get_color() for line in curves(ax)}) == 2
    assert_shows(points(ax)[1], curves(ax)[1], shore(), colour="W", region="P")
    assert legend(named) == [" _B", " _W"]
    assert len({line.get_xdata()[0] for line in curves(named)}) == 2

    for g in "uv":
        fitted("ilr").plot_fit("x", ax=parts, at={"g": g})
    assert legend(parts) == ["a", "b", "c", "g = u", "g = v"]
    assert len({(v.get_color(), v.get_ls()) for v in curves(parts)}) == 6

    ax.clear()
    for formula in ("cover ~ days", "cover ~ I(days**2)"):
        shore(formula).plot_fit(ax=ax)
    assert legend(ax) == ["BetaModel", "BetaModel (2)"]
    assert (len(points(ax)), len(curves(ax))) == (1, 2)


def test_bands_for_a_new_row_and_for_the_precision():
    cell = {"colour": "W", "region": "P"}
    (ax,) = shore().plot_fit("days", at=cell, bands="prediction", alpha=0.2).axes
    rows = {"days": curves(ax)[0].get_xdata(), **cell}
    ends = shore().get_prediction(rows).conf_int(0.2, obs=True)
    assert_allclose(extent(ax.collections[1]), (ends.min(), ends.max()))
    assert legend(ax) == ["80% confidence", "80% prediction"]

    (ax,) = shore().plot_fit(which="precision").axes
    found = shore().get_prediction(rows, which="precision")
    assert_allclose(ax.lines[0].get_ydata(), found.predicted)
    ends = found.conf_int()
    assert_allclose(extent(ax.collections[0]), (ends.min(), ends.max()))
    assert (ax.get_yscale(), len(ax.lines)) == ("log", 1)


@pytest.mark.parametrize(
    ("name", "wrong", "message", "right"),
    [
        ("fractional", {"bands": "prediction"}, "no prediction band", {"bands": True}),
        ("ilr", {"bands": "prediction", "scale": "link"}, "share", {"scale": "share"}),
        ("beta", {"at": {"g": ["u", "v"]}}, "pass by='g'", {"by": "g"}),
        ("beta", {"by": "x"}, "along the axis", {"by": "g"}),
        ("beta", {"by": "G"}, "Did you mean 'g'", {"by": "g"}),
        ("mixed_beta", {"at": {"site": 99}}, "not a group", {"at": {"site": 1}}),
        ("mixed_beta", {"by": ["site", "g"]}, "Choose up", {"at": {"site": [1, 2]}}),
    ],
)
def test_refusals_name_a_way_out(name, wrong, message, right):
    with pytest.raises((ValueError, NotImplementedError), match=message):
        fitted(name).plot_fit("x", **wrong)
    assert curves(fitted(name).plot_fit("x", **wrong | right).axes[0])


def test_residuals_against_a_covariate():
    fit = shore("cover ~ days")
    (ax,) = fit.plot_diagnostics(against="days").axes
    assert_allclose(points(ax)[0].get_xydata().T, [SHORE.days, fit.resid_pseudo])
    (ax,) = fit.plot_diagnostics(against=SHORE.region[::-1]).axes
    means = fit.resid_pseudo.groupby(SHORE.region).mean()
    assert_allclose(curves(ax)[0].get_ydata(), means)
    with pytest.raises(ValueError, match="the data's index"):
        fit.plot_diagnostics(against=SHORE.region[1:])


def test_a_logged_covariate_has_a_log_axis_and_a_geometric_mean():
    fit = beta("y ~ np.log10(m) + c", m=10**FRAME.x, c=FRAME.z - FRAME.z.mean() + 1e-16)
    logged, other = (fit.plot_fit(name).axes[0] for name in "mc")
    assert (logged.get_xscale(), other.get_xscale()) == ("log", "linear")
    assert np.ptp(np.diff(np.log(curves(logged)[0].get_xdata()))) < 1e-9
    assert logged.get_title("right") == "at c = 0"
    assert other.get_title("right") == f"at m = {10 ** FRAME.x.mean():.4g}"
    assert shore("cover ~ np.log1p(days)").plot_fit().axes[0].get_xscale() == "symlog"


def test_tied_zeros_show_their_number():
    seeds = compreg.datasets.seed_loss()
    fit = compreg.FractionalModel.from_formula("loss ~ log10_seed_mg", seeds).fit()
    (circles,) = scattered(fit.plot_fit().axes[0])
    counts = seeds.value_counts(["log10_seed_mg", "loss"])
    counts = counts[list(map(tuple, circles.get_offsets()))].to_numpy()
    per_row = (circles.get_sizes() / counts)[counts > 10]
    assert counts.max() > 100
    assert_allclose(per_row, per_row[0])


def test_a_scarce_part_is_not_a_flat_line():
    data = FRAME.assign(c=FRAME.c / 1000)
    fit = compreg.LogRatioModel.from_formula("a + b + c ~ x", data).fit()
    assert (len(fit.plot_fit().axes), len(fitted("ilr").plot_fit().axes)) == (3, 1)


@pytest.mark.parametrize("count", [4, 12])
def test_long_names_leave_the_data_their_room(count):
    names = [
        f"Grazed by sheep and cattle, then left fallow {v % count}" for v in range(240)
    ]
    fit = beta("y ~ t", t=names)
    assert_legible(figure := fit.plot_fit())
    assert figure.axes[0].get_position().height > 0.6
    labels = [v.get_text().split() for v in figure.axes[0].get_xticklabels()]
    assert labels == [name.split() for name in sorted(set(names))]
    assert_legible(fit.plot_odds_ratios())


def test_odds_ratios_of_eight_parts_are_legible():
    names = [f"dissolved_ion_{j}" for j in range(8)]
    logs = np.random.default_rng(0).normal(size=(240, 8)) + np.outer(FRAME.x, range(8))
    data = FRAME.assign(
        metres=1e3 * FRAME.z, **dict(zip(names, np.exp(logs.T), strict=True))
    )
    formula = " + ".join(names) + " ~ x + metres + g"
    figure = compreg.LogRatioModel.from_formula(formula, data).fit().plot_odds_ratios()
    assert_legible(figure)
    assert all(len(ax.get_xticks()) > 1 for ax in figure.axes)


def test_names_of_influential_rows_do_not_collide():
    data = FRAME.assign(y=FRAME.y.mask(FRAME.index.isin([1001, 1002, 1003]), 0.9999))
    figure = compreg.BetaModel.from_formula("y ~ 1", data).fit().get_influence().plot()
    figure.draw_without_rendering()
    boxes = [text.get_window_extent().padded(-1) for text in figure.axes[0].texts]
    assert len(boxes) == 3
    assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))


def test_each_random_effect_has_its_own_law():
    def reaches(**keywords):
        fit = shore("cover ~ days + (1 | pad)", **keywords)
        bars = fit.plot_random_effects().axes[0].collections[0].get_segments()
        table = fit.get_random_effects().sort_values("Intercept", ascending=False)
        return np.ptp(np.array(bars)[..., 0], axis=1) / 2 / table["Intercept se"]

    assert_allclose(reaches(small_sample=False), z := stats.norm.ppf(0.975))
    assert reaches().min() > z
    assert np.ptp(reaches()) > 1e-3


def test_means_keep_their_order_colours_and_limits():
    frame = pd.DataFrame({"g": list("wwuu"), "h": ["$", "b"] * 2, "mean": [1, 2, 3, 4]})
    frame = frame.assign(ci_lower=[0, 1, 2, np.nan], ci_upper=[2, 3, 5, np.nan])
    axes = means_plot({"a": frame, "b": frame}, "g", ["h"], "Share", None).axes
    assert [ax.get_title() for ax in axes] == ["a", "b"]
    assert [label.get_text() for label in axes[0].get_xticklabels()] == ["w", "u"]
    assert [list(line.get_ydata()) for line in axes[0].lines] == [[1, 3], [2, 4]]
    assert_allclose(axes[0].collections[0].get_segments()[1][:, 1], [2, 5])
    assert len({to_hex(line.get_color()) for line in axes[0].lines}) == 2
    assert legend(axes[1]) == [r"\$", "b"]

    x = np.arange(20.0)[::-1]
    frame = pd.DataFrame({"x": x, "mean": x, "ci_lower": x - 1, "ci_upper": x + 1})
    (ax,) = means_plot({"a": frame}, "x", [], "Share", None).axes
    assert_allclose(ax.lines[0].get_xdata(), x[::-1])
    assert extent(ax.collections[0]) == (-1, 20)


def test_a_notebook_closes_the_figure_that_it_has_shown(monkeypatch):
    monkeypatch.setattr(plt, "get_backend", lambda: "inline")
    figure = shore().plot_fit()
    assert plt.get_fignums()
    assert HTMLFormatter()(figure) is None
    assert not plt.get_fignums()


def test_the_ternary_plot_magnifies_and_zooms():
    def drawn(data, **keywords):
        fit = compreg.LogRatioModel.from_formula("a + b + c ~ x", data).fit()
        return fit.plot_ternary(**keywords).axes[0]

    scarce = FRAME.assign(c=FRAME.c / 1000)
    ax = drawn(scarce)
    assert ax.get_rlabel() == "c × 10³"
    shares = ax.transProjection.inverted().transform(ax.collections[0].get_offsets())
    assert_allclose(shares, FRAME[["a", "b", "c"]])
    assert drawn(scarce, magnify=False).get_rlabel() == "c"
    assert np.ptp(drawn(FRAME[["a", "b", "c", "x"]] + 5).get_tlim()) < 0.3


def test_ternary_paths_share_a_scale_and_keep_their_rows():
    _, ax = plt.subplots()
    for g in "uv":
        ternary = fitted("ilr").plot_ternary("x", ax=ax, at={"g": g}).axes[0]
    first, second = ternary.collections
    assert_allclose(second.get_array(), FRAME.x[FRAME.g == "v"])
    assert first.get_clim() == second.get_clim()
    assert legend(ternary) == ["g = u", "g = v"]
    assert len({line.get_ls() for line in ternary.lines}) == 2


def test_a_single_tie_is_drawn():
    data = FRAME.iloc[[0] * 6 + list(range(20))].reset_index()
    figure = compreg.BetaModel.from_formula("y ~ x", data).fit().plot_fit("x")
    assert 1 in [len(own.get_offsets()) for own in figure.axes[0].collections[:-1]]


def test_the_alpha_forms_precision_has_the_delta_methods_band():
    model = compreg.DirichletModel.from_formula(
        "a + b + c ~ x", FRAME, parametrization="alpha"
    )
    results = model.fit(small_sample=False)
    (band,) = results.plot_fit("x", which="precision").axes[0].collections[:1]
    x, y = band.get_paths()[0].vertices.T

    def log_phi(b):
        return np.log(np.exp(b.to_numpy().reshape(3, 2) @ [1, x.max()]).sum())

    ends = np.exp(results.get_nlfun(log_phi).conf_int()).to_numpy()[0]
    assert np.allclose(np.unique(y[x == x.max()]), ends)


def test_ternary_plots_by_level_are_told_apart():
    results = fitted("dirichlet")
    ax = results.plot_ternary("g", at={"x": -1}).axes[0]
    results.plot_ternary("g", at={"x": 1}, ax=ax)
    legend = ax.get_legend()
    names = [text.get_text() for text in legend.get_texts()]
    assert names[:3] == ["u", "v", "w"]
    assert [name.split(",")[0] for name in names[3:]] == ["x = -1", "x = 1"]
    assert len({one.get_marker() for one in legend.legend_handles[3:]}) == 2


def test_a_ternary_path_can_follow_a_plot_by_level():
    results = fitted("dirichlet")
    (ax,) = results.plot_ternary("g").axes
    for level in "uv":
        results.plot_ternary("x", at={"g": level}, ax=ax)
    (colour_bar,) = ax.child_axes
    assert colour_bar.get_ylabel() == "x"
    assert scattered(ax)[-1].norm is scattered(ax)[-2].norm


def test_a_factor_that_the_curves_settle_is_held_at_each_ones_own_level():
    data = FRAME.assign(zone=np.where(FRAME.g == "w", "north", "south"))
    results = compreg.BetaModel.from_formula("y ~ x + g | zone", data).fit()
    ax = results.plot_fit("x", by="g", which="precision").axes[0]
    drawn = sorted(line.get_ydata()[0] for line in ax.lines if len(line.get_ydata()))
    assert np.allclose(drawn, sorted(results.fitted_precision.groupby(data.g).first()))
    ax = results.plot_fit("g", which="precision").axes[0]
    by_level = results.fitted_precision.groupby(data.g).first()
    assert np.allclose(ax.lines[-1].get_ydata(), by_level)
