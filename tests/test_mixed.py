import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from compreg import BetaModel, MixedBetaModel, MixedDirichletModel
from tests.helpers import FRAME, build, differences, draw_dirichlet, fitted


def grouped(sizes, root, seed, phi=20):
    rng, root = np.random.default_rng(seed), np.atleast_2d(root)
    groups = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    x, d = rng.normal(size=len(groups)), len(root)
    eta = 0.3 + 0.5 * x[:, None] + (rng.normal(size=(len(sizes), d)) @ root.T)[groups]
    parts = draw_dirichlet(phi * special.softmax(np.c_[eta, 0 * x], axis=1), rng)
    return pd.DataFrame(parts, columns=list("abcd"[: d + 1])).assign(
        x=x, g=[f"g{i}" for i in groups]
    )


def model_for(data, terms="x", **keywords):
    parts = [part for part in "abcd" if part in data]
    if len(parts) == 2:
        return MixedBetaModel.from_formula(f"a ~ {terms}", data, groups="g", **keywords)
    return MixedDirichletModel.from_formula(
        f"{' + '.join(parts)} ~ {terms}", data, groups="g", **keywords
    )


@pytest.mark.parametrize("root", [0.9, [[0.8, 0], [0.3, 0.5]]])
def test_quadrature_equals_brute_force(root):
    data = grouped([2] * 25, root, 0, phi=8)
    fit = model_for(data).fit(quadrature=25)
    d, total = len(fit.cov_re), 0
    grid = np.stack(np.meshgrid(*[np.arange(-7, 7, 0.1)] * d), axis=-1).reshape(-1, d)
    shifts = grid @ np.linalg.cholesky(fit.cov_re).T
    weights = stats.norm.pdf(grid).prod(axis=1) * 0.1**d
    for _, rows in data.groupby("g"):
        logs = 0
        for eta, y in zip(
            np.atleast_2d(fit.predict(rows.drop(columns="g"), "linear").T).T,
            rows.iloc[:, : d + 1].to_numpy(),
            strict=True,
        ):
            alpha = fit.fitted_precision.iloc[0] * special.softmax(
                np.c_[eta + shifts, 0 * weights], axis=1
            )
            logs += special.gammaln(alpha.sum(1)) + (
                (alpha - 1) * np.log(y) - special.gammaln(alpha)
            ).sum(1)
        total += special.logsumexp(logs, b=weights)
    assert_allclose(fit.llf, total, rtol=0, atol=1e-6)
    assert_allclose((model_for(data).fit().params - fit.params) / fit.bse, 0, atol=0.01)


@pytest.mark.parametrize("link", ["probit", "cloglog", "loglog", "cauchit"])
def test_the_laplace_gradient_is_exact(link):
    fit = build("mixed_beta", link=link, link_precision="sqrt").fit(quadrature=1)
    point = fit.params + 0.5 * fit.bse
    assert_allclose(
        fit.model.score(point), differences(fit.model.loglike, point), atol=1e-6
    )


def test_two_parts_equal_one_share():
    parts = MixedDirichletModel.from_formula(
        "I(1 - y) + y ~ x + g | z", FRAME, groups="site", reference=0
    ).fit()
    assert_allclose(parts.params, fitted("mixed_beta").params, atol=1e-7)
    assert_allclose(parts.bse, fitted("mixed_beta").bse, rtol=1e-5)


def test_the_reference_part_does_not_matter():
    first, second = (build("mixed", reference=part).fit(quadrature=1) for part in "ac")
    assert_allclose(first.llf, second.llf, rtol=1e-11)
    assert_allclose(first.fittedvalues, second.fittedvalues, rtol=1e-7)


def test_intervals_cover():
    truth = [0.3, 0.5, 0.3, 0.5, np.log(20), np.log(0.6), np.log(0.5), np.arctanh(0.6)]
    fits = (
        model_for(grouped([5] * 60, [[0.6, 0], [0.3, 0.4]], seed)).fit(quadrature=1)
        for seed in range(60)
    )
    covered = [
        (limits[0] < truth) & (limits[1] > truth)
        for limits in (f.conf_int() for f in fits)
    ]
    assert 0.92 < np.mean(covered) < 0.98


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("sizes", "root", "phi"),
    [
        ([6] * 30, 0.0, 20),
        ([6] * 30, np.zeros((2, 2)), 20),
        ([6] * 30, [[0.6, 0, 0], [0.6, 0, 0], [-0.3, 0, 0]], 20),
        ([6] * 30, [[0, 0], [0, 0.7]], 20),
        ([1] * 60 + [2] * 10, 0.7, 20),
        ([1] * 150, 0.7, 20),
        ([1, 1, 2, 3, 5, 40, 2000], 0.7, 20),
        ([5] * 20, 1.0, 1e6),
        ([5] * 20, 2.0, 3),
        ([30, 30], 0.5, 20),
    ],
)
def test_awkward_groups_converge(sizes, root, phi, seed):
    data = grouped(sizes, root, seed, phi)
    data["a"] = data.a.clip(upper=1 - 1e-16)
    fit = model_for(data).fit()
    raw = model_for(data.assign(x=1.7e9 + 1e5 * data.x)).fit()
    assert fit.converged
    assert np.isfinite([*fit.params, *fit.bse]).all()
    assert_allclose(raw.llf, fit.llf, atol=1e-6)
    assert fit.llf > fit._fit.likelihood.pooled.estimate().llf - 1e-8
    assert "nan" not in fit.summary().as_text().split()


def test_a_variance_of_zero_gives_the_pooled_fit():
    data = grouped([6] * 30, 0.0, 0).sort_values("a").assign(g=np.arange(180) % 10)
    fit, pooled = model_for(data).fit(), BetaModel.from_formula("a ~ x", data).fit()
    assert_allclose(
        [fit.params[:3], fit.bse[:3]], [pooled.params, pooled.bse], rtol=1e-5
    )
    assert fit.compare_lr_test(pooled).pvalue == 1
    assert "on the boundary" in fit.summary().as_text()


def test_the_boundary_test_halves_the_p_value():
    data = grouped([6] * 30, 0.2, 0)
    fit = model_for(data).fit()
    found = fit.compare_lr_test(BetaModel.from_formula("a ~ x", data).fit())
    assert_allclose(found.pvalue, stats.chi2.sf(found.statistic, 1) / 2)
    assert_allclose(fit.test_random_effects(), found)


def test_known_and_new_groups():
    fit = fitted("mixed_beta")
    rows = FRAME.iloc[[0, 0, 0]].assign(site=[3, 999, None])
    eta, sd = (
        fit.predict(rows.drop(columns="site"), "linear").iloc[0],
        np.exp(fit.params["log_sd"]),
    )
    average = stats.norm(eta, sd).expect(special.expit)
    own = special.expit(eta + fit.random_effects.loc[3, "Intercept"])
    assert_allclose(fit.predict(rows), [own, average, average])
    table = fit.get_prediction(rows).summary_frame()
    assert np.all(np.diff(table.obs_ci_upper - table.obs_ci_lower)[0] > 0)
    with pytest.raises(ValueError, match="only in type, case or spaces"):
        fit.predict(rows.assign(site="3"))
    draws = fit.simulate(
        FRAME.iloc[[0] * 4000].assign(site=np.arange(4000) // 40 + 100), rng=0
    )
    assert_allclose(
        special.logit(draws.to_numpy().reshape(100, 40).mean(axis=1)).std(),
        sd,
        rtol=0.25,
    )


def test_bad_groups():
    with pytest.raises(ValueError, match="only one group"):
        build("mixed_beta", FRAME.assign(site=1))
    with pytest.raises(ValueError, match="takes one column, not site, g"):
        build("mixed_beta", groups=["site", "g"])
    with pytest.raises(ValueError, match="and the groups give a perfect fit"):
        build(
            "mixed_beta", FRAME.assign(y=FRAME.groupby("site").y.transform("mean"))
        ).fit()
    with pytest.raises(ValueError, match="whole groups"):
        build("mixed_beta").fit(cov_type="cluster", cov_kwds={"groups": "g"})
