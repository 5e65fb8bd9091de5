"""The advice of errors from fits and their results; test_advice explains the tables."""

import numpy as np

from compreg import BetaModel
from tests.test_advice import D, each_case, follow

FITTING = """
beta("y ~ x <<+ I(2 * x) => >>")
    ! cannot be told apart. Drop it
beta("y ~ <<a + b + c => a + b => np.log(a / c)>>", D.assign(**P.round(4)))
    ! Leave one out, or use log-ratios
beta(data=D<<.assign(y=0.3) => >>)
    ! is constant
fractional("a + b <<+ c => >> ~ x", D.assign(c=0))
    ! c is always zero...Leave it out
<<inflated => fractional>>(data=D.assign(y0=D.y0.round()))
    ! no values between to describe. Use FractionalModel
inflated("y0 ~ x <<+ g => >>", put(0, "y0", rows=D.g == "u"))
    ! Merge levels, or take the term out of the mean
fractional("y0 ~ x <<+ g => >>", put(0, "y0", rows=D.g == "u")).fit()
    ! separation...take the term out
beta("y ~ x <<+ z | z => >>", D[:<<4 => 12>>])
    ! Use fewer terms, or more rows
beta("y ~ g | g", put(<<"rare" => "u">>, "g"))
    ! Merge that level with another
beta("y ~ x <<+ I(np.log(y / (1 - y))) => >>").fit()
    ! perfect fit...a term that was computed from the response
logratio("a + b + c ~ x <<+ np.log(a / b) => >>").fit()
    ! drop the term that was computed from the response
logratio("<<a + b => I(a + b)>> + c ~ x", D.assign(b=2 * D.a)).fit()
    ! Merge parts that are proportional
fractional(data=put(1, "y0", rows=D.x > 0), link=<<"log" => "logit">>).fit()
    ! such as the logit
<<extended => inflated => fractional>>(
    data=D.assign(y0=np.where(D.row % 3, D.row % 2, D.y))).fit()
    ! log_nu runs off to infinity...Use InflatedBetaModel or FractionalModel
mixed(data=D.assign(y=0.1 + D.site / 20), groups=<<"site" => "g">>).fit()
    ! The terms and the groups give a perfect fit
logratio("y ~ x <<+ I(np.log(y / (1 - y))) => >>").fit()
    ! drop the term that was computed from the response
beta("y ~ x <<+ I(0 * x) => >>")
    ! is 0 in every row...Drop it
beta("y ~ x | z", D[:8], link_precision=<<"identity" => "identity" => "log">>).fit(
    bias=<<"corrected" => None => "corrected">>)
    ! Use the default links, or fit without bias=
Penalized(D.y, X, link="log").fit(<<[5, 0, 1] => >>)
    ! from start_params. Leave them out
beta("y ~ 0 + x", link=<<"log" => "logit">>).fit()
    ! Use the default links
beta(link="log").fit(<<[5, 0, 1] => >>)
    ! from start_params. Leave them out
beta(link="log").fit(<<[5, 0, 1], => >> method="bfgs")
    ! from start_params. Leave them out
beta("y ~ x + <<Intercept => v>>", D.assign(Intercept=D.z, v=D.z))
    ! rename a column
beta().fit([0, 0<< => , 1>>])
    ! Give a value for each
beta().loglike(fit("y ~ x").params.set_axis(list("pqr"))<< => .to_numpy()>>)
    ! pass an array to match by position
beta().fit(maxiter=<<2.5 => 25>>)
    ! whole number
beta().fit(method="bfgs", <<gtoll => gtol>>=1e-6)
    ! The options of method='bfgs' are...gtol
beta().fit(callback=len, << => method="bfgs">>)
    ! such as 'bfgs'
fractional().fit(<<bias="reduced") => ).bootstrap(5, rng=0).draws>>
    ! bootstrap() shows the bias
beta().fit(<<quadrature=5 => >>)
    ! takes no quadrature
mixed().fit(quadrature=<<999 => 50>>)
    ! too many points; use at most
mixed(<<groups=None => groups="site">>)
    ! needs groups=
<<mixed => beta>>(data=D.assign(site=1))
    ! only one group...Fit the model without it
mixed(link=<<"log" => "logit">>)
    ! Use the logit
<<mixed => beta>>(prob_weights="weight").fit(
    cov_type="cluster", cov_kwds={"groups": "site"})
    ! Use a pooled model with cov_type='cluster'
<<MixedDirichletModel => DirichletModel>>(WIDE, X[:, :1], <<groups=D.site => >>).fit(
    cov_type="cluster", cov_kwds={"groups": D.site})
    ! at most 20 parts...DirichletModel with cluster errors
mixed().<<information => hessian>>([0, 0, 2, -1])
    ! use hessian
mixed().<<score_factor => score_obs>>([0, 0, 2, -1])
    ! use score_obs
<<beta().expandparams([0]) => beta("y ~ 1", offset="x")>>
    ! use offset= for a known one
<<Penalized => RowsPenalized>>(D.y, X).fit(cov_type="HC0")
    ! Override loglikeobs too
<<Penalized(D.y, X).fit().score_test(D.z) =>
  Penalized(D.y, np.c_[X, D.z]).fit().wald_test(np.eye(4)[2]).pvalue>>
    ! Fit the larger model, and use wald_test
<<Penalized(D.y, X).fit().bootstrap(3) => Penalized(D.y[:50], X[:50])>>
    ! Build that model, and fit it yourself
"""

ERRORS = """
beta().fit(cov_type="cluster", cov_kwds={<<"group" => "groups">>: "site"})
    ! takes groups and use_correction
beta().fit(cov_type="HAC", << => cov_kwds={"maxlags": 2}>>)
    ! needs cov_kwds={'maxlags':
beta().fit(cov_type="HAC", cov_kwds={"maxlags": <<96 => 95>>})
    ! must be below the 96 rows
mixed().fit(cov_type=<<"HAC" => "cluster">>,
            cov_kwds=<<{"maxlags": 2} => {"groups": "site"}>>)
    ! Use cov_type='cluster'
fractional().fit(<<cov_type="eim" => >>)
    ! Leave cov_type at its default
beta().fit(cov_type="cluster", cov_kwds={"groups": ["site", "row", <<"g" => >>]})
    ! one or two ways
beta(data=put(nan, "site")<< => .dropna() => .fillna(0)>>).fit(
    cov_type="cluster", cov_kwds={"groups": "site"})
    ! Fill them in, or drop those rows first
beta().fit(cov_type="cluster", cov_kwds={"groups": <<0 * => >> D.site})
    ! At least two are needed
mixed().fit(<<cov_type="cluster", cov_kwds={"groups": "g"} => >>)
    ! leave cov_type at its default
mixed(data=D.assign(site=D.site // 3)).fit(cov_type=<<"HC1" => "HC0">>)
    ! Use 'HC0'
fit().bootstrap(3, rng=0, <<groups="site", parametric=True => groups="site" =>
                parametric=True>>).draws
    ! Pass one or the other
beta().fit(cov_type="HAC", cov_kwds={"maxlags": 2}).bootstrap(
    3, rng=0, << => groups=D.row // 8>>).draws
    ! label runs of neighbouring rows
fractional().fit().bootstrap(3, rng=0<<, parametric=True => >>).draws
    ! describes only the mean...Leave parametric out
fit(freq_weights=<<"weight" => "count">>).bootstrap(3, rng=0, parametric=True).draws
    ! freq_weights that are whole numbers
fit("y ~ C(row // 2)").bootstrap(3, rng=0, << => parametric=True>>).draws
    ! parametric=True keeps every level
"""

TESTS = """
fit().compare_lr_test(beta()<< => .fit()>>)
    ! pass what a compreg model's fit returns
beta("y ~ x + z", put(nan, "z")).fit().compare_lr_test(
    beta(data=D<< => .drop(3)>>).fit())
    ! fit both to the same complete rows
fit(<<freq_weights="count" => >>).compare_lr_test(fit("y ~ x"))
    ! The weights differ...use the same
fit().compare_lr_test(fit("<<a => y>> ~ x"))
    ! different responses
fit().compare_lr_test(beta().fit(<<bias="reduced" => >>))
    ! without bias=
<<fit("y ~ x").compare_lr_test(fit()) => fit().compare_lr_test(fit("y ~ x"))>>
    ! Call the test on the larger model
<<ShareResults.compare_lr_test(* => compare(>>[fit(), fit("y ~ x", link="probit")])
    ! differ in kind, link or parametrization. Rank them with compreg.compare
<<ShareResults.compare_lr_test(* => compare(>>[fit(), fit("y ~ weight")])
    ! cannot reproduce the restricted one's...compreg.compare
mixed("y ~ x + z").fit().compare_lr_test(mixed(groups=<<"g" => "site">>).fit())
    ! Give both the same groups
mixed("y ~ x + z").fit().compare_lr_test(mixed().fit(<<quadrature=1 => >>))
    ! the same groups and quadrature
fit(prob_weights="weight").<<aic => wald_test("x = 0").pvalue => score_test("z")>>
    ! Use wald_test or score_test
<<fractional => extended => inflated>>().fit().aic
    ! describes only the mean...ExtendedBetaModel, InflatedBetaModel
beta().fit(<<bias="reduced" => >>).score_test("z")
    ! without bias=
fit().score_test(<<D.x => D.weight>>)
    ! Test other terms
fit().score_test(<<"1" => "weight">>)
    ! name the terms to test
fit().score_test(<< => "weight">>)
    ! Give exog_extra
fit().score_test((D.weight, D.x, <<D.x => >>))
    ! more sections than the model: mean | precision
BetaModel(D.y.to_numpy(), X).fit().score_test(<<"z" => D.z.to_numpy()>>)
    ! pass their columns
<<beta().fit(cov_type="HC0").score_test(None, [0, 0, 1], k_constraints=1) =>
  beta("y ~ 1").fit(cov_type="HC0").score_test("x")>>
    ! needs the restricted fit and exog_extra
fit("y ~ <<1 => x>>").test_link()
    ! Add some first
fit().t_test("<<X => x>> = 0").pvalue
    ! The parameters are Intercept, x
fit().t_test(pd.Series({<<"X" => "x">>: 1})).pvalue
    ! Did you mean 'x'?
fit().wald_test_terms(combine_terms=[<<"G" => "g">>]).table
    ! Did you mean 'g'?
fit().t_test_pairwise(<<"G" => "g">>).result_frame
    ! Did you mean 'g'?
fit().t_test_pairwise("g", factor_labels=["p", "q", << => "r">>]).result_frame
    ! needs 3 names
fit().<<t_test_pairwise("x") => t_test("x").pvalue>>
    ! Use t_test
compare([fit(), beta()<< => .fit()>>])
    ! pass what a compreg model's fit returns
compare([<< => fit()>>])
    ! no fits to compare
compare([fit()], cv=<<97 => 3>>, rng=0)
    ! more folds than the 96 rows
compare([beta("y ~ g", put(<<"rare" => "u">>, "g")).fit()], cv=3, rng=0)
    ! merge rare levels
fit("y ~ C(site)").test_residuals(9, rng=0, max_rows=<<10 => 96>>)
    ! raise max_rows
"""

RESULTS = """
fit(link=<<"probit" => "probit" => "logit">>).<<odds_ratios => get_margeff =>
                                                odds_ratios>>()
    ! Use get_margeff, or refit
fit().odds_ratios(per={<<"X" => "x">>: 2})
    ! Did you mean 'x'?
fit().odds_ratios(per={"x": <<0 => 2>>})
    ! a finite step other than 0
fit().conf_int(<<5 => 0.05>>)
    ! strictly between 0 and 1
fit("y ~ <<1 => x>>").get_margeff().margeff
    ! no effects. Add one
fit().get_margeff(at={<<"X" => "x">>: 1}).margeff
    ! Did you mean 'x'?
fit().get_margeff(at={"x": <<[1, 2] => 1>>}).margeff
    ! call it once for each
fit().get_margeff(at=put(<<nan => 0>>, "x")).margeff
    ! at lacks a value of x
fit().get_prediction(D[["x", "g"]]).summary_frame(<< => obs=False>>)
    ! pass obs=False
<<fractional => inflated => extended>>().fit().predict(which="var")
    ! describes only the mean...ExtendedBetaModel, InflatedBetaModel
<<fractional => inflated => extended>>().fit().get_distribution().mean()
    ! describes only the mean...ExtendedBetaModel, InflatedBetaModel
<<fractional => inflated => extended>>().fit().resid_pseudo
    ! describes only the mean...ExtendedBetaModel, InflatedBetaModel
<<fractional => inflated => extended>>().fit().predict(which="zero")
    ! describes only the mean...ExtendedBetaModel, InflatedBetaModel
<<fractional => inflated => extended>>().fit().predict(which="quantile", q=0.5)
    ! describes only the mean...ExtendedBetaModel, InflatedBetaModel
<<logratio => dirichlet>>().fit().fitted_precision
    ! has no precision
<<logratio => dirichlet>>().fit().get_distribution_params()
    ! has no Dirichlet parameters
dirichlet(<<parametrization="alpha" => >>).fit().predict(which="linear-precision")
    ! has no linear predictor for the precision
<<logratio => dirichlet>>().fit().get_distribution()[0]
    ! Only a Dirichlet model's rows
fitted("mixed").get_distribution_params(D[["x", "g", << => "site">>]])
    ! pass each row's group
fitted("mixed_beta").get_influence().<<hat_matrix_diag => cooks_distance[0]>>
    ! see cooks_distance
fitted("mixed_beta").get_influence().<<d_fittedvalues => d_params>>
    ! see d_params
fitted("dirichlet").<<get_influence().resid_studentized => resid_pseudo>>
    ! Use the results' resid_pseudo
fitted("mixed_beta").plot_random_effects(grouping=<<"Site" => "site">>)
    ! Did you mean 'site'?
<<fit().initialize(beta(), [0, 0, 1]) => beta().fit([0, 0, 1])>>
    ! fit the model again
stripped(beta().fit()).<<resid => summary() => t_test("x") => predict(D)>>
    ! Tables, tests of the parameters and predictions for new rows still work
pickle.dumps(stripped(BetaModel.from_formula(
    "y ~ <<centred(x) => I(x - x.mean())>>", D).fit()))
    ! holds on to rows...as in I(x - x.mean())
fit("y ~ x").summary(xname=["p", "q", << => "r">>])
    ! xname needs 3 names
fit("y ~ <<1 => x>>").plot_fit()
    ! no variable to plot it along; add one
fit().plot_fit(<<"X" => "x">>)
    ! Did you mean 'x'?
fit().plot_fit(others=[<<dirichlet => beta>>().fit()])
    ! Only fits of the same parts
fit().<<plot_ternary => plot_fit>>()
    ! use plot_fit
fitted("dirichlet").plot_ternary(parts=["a", "b", <<"b" => "c">>])
    ! three different parts
fit("y ~ <<1 => x>>").plot_odds_ratios()
    ! Add a term
fit().plot_diagnostics(plt.subplots(<<2 => 3>>)[1], envelope=False)
    ! needs 3 axes
"""


class Penalized(BetaModel):
    def loglike(self, params):
        return super().loglike(params) - params[0] ** 2


class RowsPenalized(Penalized):
    def loglike(self, params):
        return self.loglikeobs(params).sum()

    def loglikeobs(self, params):
        return super().loglikeobs(params) - params[0] ** 2 / self.nobs


def centred(values):
    return values - D.x.mean()


def stripped(results):
    results.remove_data()
    return results


@each_case(FITTING + ERRORS + TESTS + RESULTS)
def test_advice_on_fits(code, message):
    follow(
        code,
        message,
        Penalized=Penalized,
        RowsPenalized=RowsPenalized,
        centred=centred,
        stripped=stripped,
        WIDE=np.random.default_rng(0).dirichlet(np.full(21, 5), len(D)),
    )
