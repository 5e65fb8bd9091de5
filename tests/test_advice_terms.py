"""The advice on groups, smooths, counts and means; test_advice explains the tables."""

import numpy as np
import pandas as pd

import compreg
from tests.test_advice import D, each_case, follow, maker
from tests.test_advice_fits import Penalized

RANDOM = """
beta("y ~ x + <<x:(1 | site) => (1 + x | site)>>")
    ! a random term must stand alone...x + (1 + x | site)
beta("y ~ x + <<( | site) => (1 | site)>>")
    ! cannot be read...as in (1 + x | site)
beta("y ~ x + (1 | <<C(site // 2) => block>>)", D.assign(block=D.site // 2))
    ! Add it to the data as a column, and name that
beta("y ~ x + (1 | <<1 => site>>)")
    ! needs a column of groups
fractional("y0 ~ x <<+ (1 | site) => >>").fit(
    cov_type="cluster", cov_kwds={"groups": "site"})
    ! Take (1 | site) out, and use cluster errors
logratio("y ~ x <<+ (1 | row) => >>")
    ! single row...Take (1 | row) out
inflated("y ~ x | 1 | 1 <<+ (1 | site) => >>")
    ! no inflation equation...Take (1 | site) out of that section
beta("y ~ w + (1 <<+ w => >> | site)", D.assign(w=D.site % 5))
    ! Keep it among the fixed terms, and take it out of this one
beta("y ~ x + <<C(site) + (1 | site) => C(site) => (1 | site)>>")
    ! Keep one or the other
dirichlet("a + b + c ~ x + (1 + x <<| => ||>> g)")
    ! Write (1 + x || g) for independent ones
mixed_parts(data=D.assign(site=D.site % 2), correlated=<<True => False>>)
    ! with groups=, pass correlated=False
beta("y ~ x + (1 | site) + (<<1 => 0>> + x | site)")
    ! 0 + takes an intercept out
beta("y ~ x + (1 | left) + (1 | <<right => coarse>>)", CROSSED).nobs
    ! Use coarser groups
beta("y ~ z + <<(s(x) | site) => s(x, by=g)>>")
    ! For one in each group, write s(x, by=g)
fit("y ~ x + (1 | site) + (1 | g)").<<random_effects => get_random_effects("g")>>
    ! Use get_random_effects(grouping)
beta("y ~ x + (1 | site) + (1 | g)").fit(cov_type=<<"HC0" => "nonrobust">>)
    ! Leave cov_type at its default
fit("y ~ x + (1 | site) + (1 | g)").bootstrap(
    3, <<groups="g" => parametric=True>>, rng=0).bse
    ! Pass parametric=True
fit("y ~ x + (1 | site) + (1 | g)").predict(
    D[["x"]], groups=<<D.site => {"site": D.site, "g": D.g}>>)
    ! or as a mapping in groups=
fit("y ~ x + (1 | site)").predict(
    D.assign(site=<<D.site.astype(str) => D.site>>))
    ! Write it as it was
fit("y ~ x + (1 | day)").predict({"x": 0, "day": <<3 => D.day[0]>>})
    ! Convert it
(model := dirichlet("a + b + c + I(a + b) ~ 1 + (1 | site)")).loglike(
    np.r_[np.zeros(7), <<3, 3, -3 => 0, 0, 0>>])
    ! Give smaller ones, such as 0
(found := fitted("mixed")).model.predict(
    <<found.params * 1e4 => found.params>>)
    ! Use those of a converged fit
mixed().fit(<<[0, 0, 400, 0] => >>)
    ! start_params. Leave them out
inflated("y0 ~ x | 1 | 1 <<+ (1 | site) => >>", D.assign(y0=D.y * (D.site % 2))).fit()
    ! runs off to infinity...take the term out of that section
fit_many(D[["y"]], "x + <<(1 | site) => C(site)>>", D, test="x").pvalue
    ! Make the groups a fixed factor
fit_many(D[["y"]], "x <<+ I(2 * x) => >>", D, test="x").pvalue
    ! cannot be told apart. Drop it or merge levels;
fit("y ~ x").score_test("<<s(z) => cr(z, df=4, constraints='center')>>").pvalue
    ! Here, write cr(x, df=4, constraints='center')
"""

SMOOTHS = """
beta("y ~ <<s(x, z) => s(x) + s(z) => s(x, by=g)>>")
    ! write s(x) + s(z), or s(x, by=g)
beta("y ~ s(<<day => days>>)", D.assign(days=(D.day - D.day.min()).dt.days))
    ! for dates, count the days
beta("y ~ <<s(site, k=20) => s(site, k=8) => site => C(site)>>")
    ! Lower k, or use a line or a factor
beta("y ~ <<s(x):s(z) => s(x) + s(z) => s(x):z>>")
    ! Add them, or write s(x):z
fractional("y0 ~ <<s(x) => cr(x, df=4, constraints='center')>>")
    ! as in cr(x, df=4, constraints='center')
beta("y ~ <<x + => >> s(x)")
    ! A smooth has its own line, so take the plain term out
Penalized.from_formula("y ~ <<s(x) => cr(x, df=4, constraints='center')>>", D).fit()
    ! Write cr(x, df=4, constraints='center')
<<fit("y ~ s(x)").compare_lr_test(fit("y ~ 1")) => fit("y ~ s(x)").smooth_terms
    => compare([fit("y ~ s(x)"), fit("y ~ 1")]).aic>>
    ! Use smooth_terms or wald_test_terms, or rank the fits with compreg.compare
"""

ABSORBED = """
beta(<<"y ~ x + (1 | g)", absorb="site" => "y ~ x + (1 | g) + (1 | site)"
    => "y ~ x + (1 | g) + C(site)" => absorb=["site", "g"]>>)
    ! as a random term or as C(...); or absorb both
beta("y ~ x + w", D.assign(w=D.site % 5), absorb="site", <<missing="drop"
    => collinear="drop">>)
    ! or pass collinear='drop'
beta(<<"y ~ 1", absorb="site" => "y ~ x", absorb="site" => "y ~ C(site)">>)
    ! Add one, or write a factor as C(id)
beta("y ~ x + z", D.assign(pair=D.row // 2)[:5], absorb=<<"pair" => None>>)
    ! Absorb fewer factors
beta(data=CROSSED.assign(left=CROSSED.index // 2, right=CROSSED.index % 6000),
    absorb=["left", <<"right" => "coarse">>]).nobs
    ! Absorb a coarser factor
inflated(<<"y0 ~ x", LEVEL_OF_ENDS, absorb="site"
    => "y0 ~ x", LEVEL_OF_ENDS[D.site > 0], absorb="site"
    => "y0 ~ x + (1 | site)", LEVEL_OF_ENDS>>)
    ! Drop those levels, or use a random term
fractional(data=D.assign(y0=<<D.site % 2 => D.y0>>), absorb="site")
    ! none can be used. Check the response
fit("y ~ x", absorb="site").predict(
    <<D[["x"]] => D[["x", "site"]] => D[["x"]], groups=D.site
    => D[["x"]], random="averaged">>)
    ! as a column or in groups=. For the average effect, pass random='averaged'
fit("y ~ x", absorb="site").predict(D.assign(site=99)<< => , random="averaged">>)
    ! were not fitted...pass random='averaged'
fit("y ~ x", absorb="site").get_margeff(put(nan, "site")<< => .dropna()>>).margeff
    ! no fitted level of site...Drop them
fit("y ~ x"<< => , absorb="site">>).get_absorbed_effects()
    ! Pass absorb= when you build it
fit("y ~ x", absorb="site").get_absorbed_effects(<<"sit" => "site">>)
    ! Did you mean 'site'
fit(<<"y ~ x", absorb="site" => "y ~ x + C(site)">>).compare_lr_test(fit("y ~ x"))
    ! To test one, write it as C(...)
compare([fit(<<"y ~ x", absorb="site" => "y ~ x + (1 | site)">>)], cv=2).aic
    ! or use a random term
beta(data=CROSSED, absorb="left").fit(cov_type="HC0").get_prediction(
    <<pd.concat([CROSSED] * 8) => CROSSED[:3]>>).se
    ! Ask for fewer rows
fit("y ~ x", absorb="site").plot_fit(bands=<<"prediction" => True>>)
    ! Pass bands=True
"""

COUNTS = """
hits(<<"na + nb ~ x", totals="total" => "na + nb ~ x" => "na ~ x", totals="total">>)
    ! or else the hits and totals=, not both
<<hits => counts>>("na + nb + nc ~ x")
    ! For more parts, use DirichletMultinomialModel
<<hits("na ~ x", BINARY, totals=1) => fractional("na ~ x", BINARY)
    => hits("na ~ 1", BINARY.groupby("site")[["na"]].sum(), totals=8).fit().params>>
    ! Add up the rows that share their covariates, or use FractionalModel
hits().fit(bias=<<"corrected" => "reduced">>)
    ! For counts, use bias='reduced'
hits().fit().predict({"x": 0}, "var"<< => , totals=10>>)
    ! Pass totals=
fit_many(D[["na", "nb"]], "x", D, test="x",
    totals=<<np.full((96, 3), 99) => np.full((96, 2), 99) => D.total>>).pvalue
    ! Give one for each row, or each cell
logratio(<<"y ~ x" => "a + b ~ x">>, basis=np.array([[1], [-1]]) / 2**0.5)
    ! basis= is for parts
beta("y ~ ilr(a, b, c)", D.assign(**<<ZERO => replace_zeros(ZERO, 1e-4)>>))
    ! Replace zeros with compreg.simplex.replace_zeros
"""

MEANS = """
fit().get_means(<<"gg" => "g">>).params
    ! There are: 'g'
fit().get_means(<<[] => "g">>).params
    ! Name at least one variable
fit().get_means("g", by=<<"g" => None>>).params
    ! each only once
fit().get_means("x", at={"x": <<np.arange(10_001) => [0, 1]>>}).params
    ! Choose values with at=
fit().get_means("x"<< => , at={"x": [0, 1]}>>).contrast().params
    ! Give a number several values with at=
fit().get_means("g").contrast(<<"pairwise" => "control">>, control="v").params
    ! control= goes with kind='control'
fit().get_means("g").contrast("control", control=<<"vv" => "v">>).params
    ! There are: 'u', 'v'
fit().get_means(<<"g" => ["g", "x"], at={"x": [0, 1]}>>).contrast("interaction").params
    ! Give get_means another
fit().get_means("g").contrast(<<[1, -1] => [1, -1, 0] => {"u": 1, "v": -1}>>).params
    ! in order or by name: u, v, w
<<fit().get_means("g").ratio(0, 1) => fit().get_means("g").contrast().params
    => fit().odds_ratios()>>
    ! Use odds_ratios or contrast
beta("y ~ " + " + ".join(f"C({name})" for name in FACTORS), CROSSED.assign(**FACTORS)
    ).fit().get_means("f0", <<average="balanced" => average="observed" => average=
    "balanced", at=dict.fromkeys(["f1", "f2", "f3", "f4"], 0)>>).params
    ! Fix some with at=, or use average='observed'
fit().get_margeff(variables=<<"xx" => "x">>).margeff
    ! There are: 'x'
fit().get_margeff(<<D, by="g" => D => by="g">>).margeff
    ! Pass one of them
fit().get_margeff(by=D.g<<.where(D.row > 3) => >>).margeff
    ! Fill them in
fit().get_margeff(<<by=["site", "row"] => by=D.site % 2 => at={"z": 1}>>).margeff
    ! Pass one column that labels them, or use at=
beta("y ~ g * h", EMPTY_CELL, collinear="drop").fit().predict(
    {"g": "u", "h": <<"q" => "p">>})
    ! Choose combinations that occur
<<fit("y ~ cr(x, df=3, constraints='center')").t_test_pairwise(
    "cr(x, df=3, constraints='center')") => fit().t_test("x = 0").pvalue>>
    ! Use t_test
<<fit("y ~ g * I(x.rank())").t_test_pairwise("g")
    => fit("y ~ g * I(x.rank())").t_test("g[T.v] = 0").pvalue>>
    ! has no mean at which to compare g. Use t_test
inflated("y0 ~ x | 1 | <<C(row % 8) => 1>>", D.assign(y0=D.y * (D.row > 7))[:16]).fit(
    ).test_residuals(19, rng=0)
    ! too many parameters for its rows. Use fewer terms
compare([fit()], cv=2, groups=<<["site", "g"] => "site">>).aic
    ! give groups one column
beta().fit(cov_type="cluster", cov_kwds=<<"site" => {"groups": "site"}>>)
    ! cov_kwds={'groups': 'site'}
"""

KEYWORDS = """
BetaModel.from_formula(<<D, "y ~ x" => "y ~ x", D>>)
    ! formula must be text, before the data, not a DataFrame
fit().get_means("g", at=<<"mean" => {"x": 0}>>).params
    ! at must be a dict, as in at={
fit().get_means("g", by=<<1 => "x">>).params
    ! by must be a name or a list of names, not 1
fit().plot_fit("x", <<"g" => by="g">>)
    ! For a variable, pass by='g'
fit().plot_fit(<<["x", "g"] => "x", by="g">>)
    ! one name; by= takes more
fit().plot_fit(ax=plt.subplots()<< => [1]>>)
    ! ax must be Matplotlib's Axes, or several, not a Figure
fit().conf_int(<<"5%" => 0.05>>)
    ! strictly between 0 and 1, not '5%'
fit_many(D[["y"]], "x + g", D, test=<<["x", "g"] => "x">>).pvalue
    ! call fit_many for each
<<fit().t_test_pairwise("g", "tukey") => fit().t_test_pairwise("g", "holm")
    => fit().get_means("g").contrast()>>
    ! such as 'holm'...use get_means('g').contrast()
ilr(P, <<"pivot" => None>>)
    ! basis
replace_zeros(ZERO, <<"min" => 1e-4>>)
    ! detection_limit
beta(<<"y ~ x + C(left)", CROSSED => "y ~ x", CROSSED, absorb="left">>)
    ! pass it as absorb=
beta(<<"y ~ C(left % 2900)" => "y ~ x", absorb="left">>,
    data=pd.concat([CROSSED] * 30)).nobs
    ! would hold...pass it as absorb=
"""

PLOTS = """
fit().plot_fit("x", by=<<"x" => "g">>)
    ! Name another variable
fit().plot_fit("x", at={"g": ["u", "v"]}<< => , by="g">>)
    ! pass by='g' to plot_fit too
fit("y ~ x + (1 | row)").plot_fit("x", by="row"<< => , at={"row": [0, 1]}>>)
    ! with a list of values in at={'row': [...]}
fitted("fractional").plot_fit(bands=<<"prediction" => True>>)
    ! Pass bands=True
fitted("dirichlet").plot_fit(bands="prediction", scale=<<"link" => "share">>)
    ! Pass scale='share'
fit("y ~ x + (1 | site:g)").plot_fit("x", by="g"<< => , at={"site": 1}>>)
    ! give it in at=
fit("y ~ x + (1 | g)").plot_fit("x", at={"g": <<"vv" => "v">>})
    ! There are: 'u', 'v'
fit().plot_diagnostics(against=<<D.z.to_numpy()[:5] => "z" => D.z>>)
    ! Give a variable's name, or a Series with the data's index
dirichlet("a + b + <<y => c>> ~ x").fit().plot_ternary(
    ax=dirichlet().fit().plot_ternary().axes[0])
    ! give the parts the same names
"""

_RNG = np.random.default_rng(0)
CROSSED = pd.DataFrame(
    {
        "y": _RNG.beta(4, 4, 12_400),
        "x": _RNG.normal(size=12_400),
        "left": np.arange(12_400) // 4,
        "right": np.arange(12_400) % 3_100,
        "coarse": np.arange(12_400) % 7,
    }
)
ZERO = D[["a", "b", "c"]].assign(a=D.a.where(D.row > 0, 0))


@each_case(RANDOM + SMOOTHS + ABSORBED + COUNTS + MEANS + KEYWORDS + PLOTS)
def test_advice_on_terms(code, message):
    follow(
        code,
        message,
        hits=maker(compreg.BetaBinomialModel, "na + nb ~ x"),
        counts=maker(compreg.DirichletMultinomialModel, "na + nb + nc ~ x"),
        Penalized=Penalized,
        CROSSED=CROSSED,
        ZERO=ZERO,
        BINARY=D.assign(na=D.na % 2),
        LEVEL_OF_ENDS=D.assign(y0=D.y0.where(D.site > 0, D.row % 2)),
        EMPTY_CELL=D.assign(h=np.where((D.row % 2 > 0) & (D.g != "u"), "q", "p")),
        FACTORS={f"f{j}": _RNG.integers(9, size=len(CROSSED)) for j in range(8)},
    )
