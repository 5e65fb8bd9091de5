"""Summaries and plots."""

import csv
import io

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose

import compreg
from compreg._report import number
from tests.helpers import FRAME, LAKE_FORMULA, fitted, load

NAMES = {"a": "<b>sand</b> & 5%", "b": "=SUM(A1)", "c": r"_$\oops{$", "x": 'x,"y"'}


@pytest.fixture(scope="module")
def awkward():
    data = FRAME.assign(g=FRAME.g.replace({"v": "<script>", "w": "$a^$"})).rename(
        columns=NAMES
    )
    formula = "`{a}` + `{b}` + `{c}` ~ `{x}` + g".format(**NAMES)
    return compreg.DirichletModel.from_formula(formula, data).fit()


def test_the_summary_says_what_was_fitted():
    lake = compreg.datasets.arctic_lake().reindex(range(41))
    text = (
        compreg.DirichletModel.from_formula(LAKE_FORMULA, lake)
        .fit()
        .summary()
        .as_text()
    )
    words = " ".join(text.split())
    for fact in [
        "Reference part: clay",
        "Row sums: 0.997 to 1.005",
        "Rows dropped: 2",
        "sand / clay coef",
        "I(depth ** 2) 0.000961 0.000167",
        "Precision φ = 19.0378",
        "observed information",
    ]:
        assert fact in words
    assert max(map(len, text.splitlines())) <= 80


def test_other_names_may_come_as_an_index():
    fit = fitted("beta")
    names = fit.params.index.str.upper()
    assert str(fit.summary(xname=names)) == str(fit.summary(xname=list(names)))


@pytest.mark.parametrize(
    "value", [1.234567e-300, -3.21e-7, 0.00123456, 0.5, -24182.888, 9.87e20]
)
def test_numbers_keep_three_digits(value):
    assert_allclose(float(number(value)), value, rtol=5e-3)
    assert len(number(value)) <= 11


def test_text_stays_text(awkward):
    for summary in (awkward.summary(), awkward.get_margeff().summary()):
        html, latex = summary.as_html(), summary.as_latex()
        assert "<b>" not in html
        assert "&lt;script&gt;" in html
        assert r"$<$b$>$sand$<$/b$>$ \& 5\%" in latex
        assert r"\oops" not in latex
        cells = [
            cell for row in csv.reader(io.StringIO(summary.as_csv())) for cell in row
        ]
        assert NAMES["x"] in cells
        assert not any(cell.startswith("=") for cell in cells)
    assert "<script>" not in awkward.odds_ratios()._repr_html_()


def test_labels_are_not_read_as_mathematics(awkward):
    plots = [
        "plot_qq",
        "plot_diagnostics",
        "plot_fit",
        "plot_ternary",
        "plot_odds_ratios",
    ]
    for figure in [
        *(getattr(awkward, name)() for name in plots),
        awkward.plot_fit("g"),
    ]:
        figure.savefig(io.BytesIO())
    assert len(figure.axes[0].get_legend().get_texts()) == 3


def test_plots_show_the_fit():
    fit = fitted("beta")
    *_, points = fit.plot_qq().axes[0].lines
    assert_allclose(points.get_ydata(), np.sort(fit.resid_pseudo))
    ax = fit.plot_fit("x", {"logit": fitted("logit")}, at={"g": "v", "z": 1.0}).axes[0]
    rows = {"x": ax.lines[1].get_xdata(), "g": "v", "z": 1.0}
    table = fit.get_prediction(rows).summary_frame()
    assert_allclose(ax.lines[1].get_ydata(), table["mean"])
    assert_allclose(ax.lines[2].get_ydata(), fitted("logit").predict(rows))
    assert_allclose(
        ax.collections[0].get_paths()[0].vertices[:, 1].max(), table.mean_ci_upper.max()
    )


def test_a_part_keeps_its_colour():
    fit = fitted("dirichlet")
    in_qq = [ax.lines[-1].get_color() for ax in fit.plot_qq(envelope=False).axes]
    on_link = [
        line.get_color() for line in fit.plot_fit("x", scale="link").axes[0].lines[::2]
    ]
    assert on_link == [in_qq[0], in_qq[2]]


def test_plots_draw_on_the_users_axes():
    fit, (figure, axes) = fitted("dirichlet"), plt.subplots(2, 4)
    assert fit.plot_qq(axes[0, :3]) is figure
    assert fit.plot_qq(axes[0, 3], envelope=False) is figure
    assert fit.plot_fit("g", ax=axes[1, 0]) is figure
    assert fit.plot_odds_ratios(ax=axes[1, 1]) is figure
    assert fit.plot_ternary(ax=axes[1, 2]) is figure
    assert fit.get_influence().plot(axes[1, 3]) is figure
    assert len(plt.get_fignums()) == 1
    assert all(ax.has_data() for ax in figure.axes)


def test_a_large_plot_is_thinned_but_keeps_its_outlier():
    data = load("hard/beta_gross_outlier.csv")
    data = data.iloc[[*np.tile(np.flatnonzero(data.y > 1e-20), 300), data.y.argmin()]]
    fit = compreg.BetaModel.from_formula("y ~ x", data).fit()
    for ax in fit.plot_diagnostics().axes[:2]:
        (points,) = (line.get_ydata() for line in ax.lines if line.get_marker() == "o")
        assert len(points) < 3100
        assert points.min() == fit.resid_pseudo.min()
