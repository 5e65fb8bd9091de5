"""Every error names a way out, and the way out works.

A case is one expression and, after "!", the message that it must raise, in which "..."
stands for any text. In ``<<mistake => remedy => another>>`` the first text causes the
error, and each later one follows its advice and must give a sound answer. This file
has the cases for reading data; test_advice_fits and test_advice_tools have the rest.
"""

import inspect
import io
import pickle
import re
from functools import cache

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import compreg
from compreg import kde, simplex
from tests.helpers import FRAME, MODELS, build, fitted

D = FRAME[:96].reset_index(drop=True).assign(site=np.arange(96) // 8)
D["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(D.site, "D")
D["row"] = D.index
P, P0 = D[["a", "b", "c"]], D[["a0", "b0", "c0"]]


def maker(kind, default, **options):
    def make(formula=default, data=D, **keywords):
        return kind.from_formula(formula, data, **options | keywords)

    return make


beta = maker(compreg.BetaModel, "y ~ x")
dirichlet = maker(compreg.DirichletModel, "a + b + c ~ x")


@cache
def fit(formula="y ~ x + g | z", **keywords):
    return beta(formula, **keywords).fit()


def put(value, column, data=D, rows=3):
    """The data with a value put in some rows of a column."""
    changed = data.astype({column: object})
    changed.loc[rows, column] = value
    return changed.infer_objects()


def reread(data, **keywords):
    return pd.read_csv(io.StringIO(data.to_csv(index=False)), **keywords)


def same(found, expected):
    """Whether two models have one maximum, or two arrays one value."""
    if hasattr(found, "loglike"):
        found, expected = found.fit().llf, expected.fit().llf
    return np.allclose(found, expected)


NAMES = {
    name: getattr(module, name)
    for module in (compreg, kde, simplex)
    for name in module.__all__
} | {
    "np": np,
    "pd": pd,
    "plt": plt,
    "io": io,
    "pickle": pickle,
    "nan": np.nan,
    "D": D,
    "P": P,
    "P0": P0,
    "X": np.c_[np.ones(len(D)), D.x],
    "TOTALLED": pd.concat([D, P.sum().to_frame().T.assign(x=0)], ignore_index=True),
    "beta": beta,
    "dirichlet": dirichlet,
    "extended": maker(compreg.ExtendedBetaModel, "y0 ~ x"),
    "fractional": maker(compreg.FractionalModel, "y0 ~ x"),
    "inflated": maker(compreg.InflatedBetaModel, "y0 ~ x"),
    "inflated_parts": maker(compreg.InflatedDirichletModel, "a0 + b0 + c0 ~ x"),
    "logratio": maker(compreg.LogRatioModel, "a + b + c ~ x"),
    "mixed": maker(compreg.MixedBetaModel, "y ~ x", groups="site"),
    "mixed_parts": maker(compreg.MixedDirichletModel, "a + b + c ~ x", groups="site"),
    "fit": fit,
    "fitted": fitted,
    "put": put,
    "reread": reread,
    "same": same,
}
CHOICE = re.compile(r"<<(.*?)>>", re.DOTALL)


def each_case(table):
    cases = re.findall(r"(\S.*?)\n +! ([^\n]*)", table, re.DOTALL)
    assert len(cases) == table.count(" ! ")
    return pytest.mark.parametrize(("code", "message"), cases, ids=lambda s: s[:40])


def is_sound(answer):
    if hasattr(answer, "loglike"):
        answer = answer.fit()
    if isinstance(answer, compreg.ShareResults):
        return answer.converged and np.isfinite(answer.bse).all()
    if hasattr(answer, "logpdf") and hasattr(answer, "parts"):
        answer = answer.logpdf(np.ones((1, len(answer.parts))))
    if isinstance(answer, bool | np.bool_):
        return answer
    if isinstance(answer, pd.DataFrame):
        answer = answer.select_dtypes("number")
    if isinstance(answer, float | np.ndarray | pd.Series | pd.DataFrame):
        return np.size(answer) > 0 and np.isfinite(np.asarray(answer, float)).all()
    return answer is not None


def follow(code, message, **names):
    """Make the mistake, read the message, and take each way out."""

    def run(way):
        chosen = CHOICE.sub(lambda found: found[1].split("=>")[way].strip(), code)
        return eval(f"({chosen})", NAMES | names)

    pattern = "(?s)" + ".*".join(map(re.escape, message.split("...")))
    with pytest.raises((ValueError, TypeError), match=pattern):
        run(0)
    remedies = CHOICE.search(code)[1].count("=>")
    assert remedies
    for way in range(1, remedies + 1):
        assert is_sound(run(way)), f"way out {way}"
    plt.close("all")


RESPONSES = """
same(beta(<<"cbind(a, b) ~ x" => "I(a / (a + b)) ~ x">>), dirichlet("a + b ~ x"))
    ! one share as I(a / (a + b))
dirichlet(<<"cbind(a, b, c) ~ x" => "a + b + c ~ x">>)
    ! parts as a + b ~
<<beta => dirichlet>>("a + b ~ x")
    ! For parts, use DirichletModel
<<extended => inflated_parts>>("a0 + b0 + c0 ~ x")
    ! For parts, use InflatedDirichletModel
<<dirichlet => beta>>("y ~ x")
    ! For one share, use BetaModel
<<mixed_parts => mixed>>("y ~ x")
    ! For one share, use MixedBetaModel
<<beta => inflated => extended => fractional>>("y0 ~ x")
    ! exactly 1...InflatedBetaModel, ExtendedBetaModel or FractionalModel
beta("y0 ~ x", <<D => D.assign(y0=squeeze(D.y0))>>)
    ! compreg.simplex.squeeze
<<dirichlet => inflated_parts => fractional>>("a0 + b0 + c0 ~ x")
    ! exactly 0...InflatedDirichletModel or FractionalModel
logratio("a0 + b0 + c0 ~ x", D.assign(**<<P0 => replace_zeros(P0, 0.001)>>))
    ! compreg.simplex.replace_zeros
<<extended => beta>>("y ~ x")
    ! no value of exactly 0 or 1...Use BetaModel
same(beta(data=D.assign(y=100 * D.y << => / 100>>)), beta())
    ! If they are percentages, divide them by 100
beta(data=put(<<999 => 0.999>>, "y"))
    ! above 1...Correct them
same(beta(data=put(<<-9 => nan>>, "y")), beta(data=D.drop(3)))
    ! below 0...set them to NaN
dirichlet(data=put(-9, "a")<< => .drop(3)>>)
    ! below 0...drop their rows
dirichlet(data=D.assign(**<<put(-9, "a", P) => replace_zeros(put(0, "a", P), 0.01)>>))
    ! below 0...set them to 0 first...replace_zeros
fractional("a + b + c ~ x", D.assign(**P.mul(D.row != 3, axis=0))<< => .drop(3)>>)
    ! first at index 3...Drop it
same(dirichlet(data=TOTALLED<< => .drop(96)>>), dirichlet())
    ! At index 96...row of totals...drop it
dirichlet(data=TOTALLED<< => .assign(**closure(TOTALLED[list(P)]))>>)
    ! compreg.simplex.closure
dirichlet(data=put(<<999 => nan>>, "a"))
    ! (index 3)...set codes for missing values to NaN
beta(<<"I(g + 'x') ~ x" => "y ~ x">>)
    ! categorical; give shares
beta(data=reread(put("n.d.", "y")<< => , na_values="n.d.">>))
    ! y holds text...na_values=
fractional(<<reference="y0" => >>)
    ! reference= is for parts
dirichlet(reference=<<"A" => "a">>)
    ! Did you mean 'a'?
fractional("a0 + b0 + c0 ~ x", <<link="probit" => >>)
    ! Parts take the logit link...Leave them out
"""

FORMULAS = """
dirichlet("a + b + c ~ x | 1 <<| x => >>", parametrization="alpha")
    ! has 3 sections...Remove the rest
dirichlet("a + b + c ~ x | <<z => 1 => z>>",
          parametrization=<<"alpha" => "alpha" => "mean">>)
    ! Write 1 for that section of the formula, or use parametrization='mean'
inflated_parts("a0 + b0 + c0 ~ x | <<z => 1>> | x", parametrization="alpha")
    ! Write 1 for that section
fractional("y0 ~ x <<| z => >>")
    ! has 2 sections...Remove the rest
beta("<< => y>> ~ x")
    ! needs a response
dirichlet("a <<| => +>> b ~ x")
    ! with +, not |
beta("<<a:b => I(a * b)>> ~ x")
    ! Put arithmetic in I(
beta("y ~ <<2:x => I(2 * x)>>")
    ! holds a number; put arithmetic in I(
beta("y ~ <<z^2 => I(z**2)>>")
    ! I(x**2)
beta("y ~ x + weight - <<wieght => weight>>")
    ! Did you mean 'weight'?
beta("y ~ <<x - z => I(x - z)>>")
    ! For arithmetic, use I(
beta("y ~ <<sea level => `sea level`>>", D.rename(columns={"x": "sea level"}))
    ! in backticks
beta("y ~ <<wieght => weight>>")
    ! Did you mean 'weight'?
beta("y ~ <<0 => 1>>")
    ! write 1 for an intercept alone
beta("y ~ x <<| z => >>", exog_precision=X)
    ! in the formula or as an array, not both
beta("y ~ C(g, levels=['u', 'v'<< => , 'w'>>])")
    ! leaves out the levels 'w'. List them too
beta("y ~ <<factor => C>>(site)")
    ! C(
beta("y ~ I(<<np.ones(3) => z>>)")
    ! Write it with the data's columns
beta("y ~ pd.cut(z, [<<1 => 0>>, 2, 3])")
    ! Widen it
beta("y ~ <<np.log(x) => logged>>", D.assign(logged=np.log(D.x[D.x > 0])))
    ! undefined...compute the column beforehand
beta("y ~ <<x.cumsum() => run>>", put(nan, "y").assign(run=D.x.cumsum()))
    ! order of the rows...Compute the column beforehand
beta("y ~ <<x.rank() => v>>", D.assign(v=D.x.rank()), freq_weights="weight")
    ! cannot allow for these freq_weights. Compute the column beforehand
beta("y ~ x <<+ g => >>", D[D.g == "u"])
    ! only the level 'u'...Take it out
<<beta("y ~ C(row) + x") => beta().fit(cov_type="cluster", cov_kwds={"groups": "row"})>>
    ! C(row) alone makes...cluster errors
beta(<<"y ~ x + C(id)" => "y ~ x">>,
    D.sample(30_150, replace=True, random_state=0).assign(id=[*range(10_050)] * 3),
    << => absorb="id">>)
    ! the limit is 10,000...pass it as absorb=
"""

COLUMNS = """
beta(data=<<D.to_numpy() => D => D.to_dict("list")>>)
    ! a DataFrame or a mapping of columns
beta(data=pd.concat([D, D.x<< => .rename("x2")>>], axis=1))
    ! several columns named 'x'; rename them
beta(data=put(<<np.inf => nan>>, "x"))
    ! infinite size...set them to NaN
beta(data=put(nan, "x"), missing=<<"raise" => "drop">>)
    ! Pass missing='drop'
beta(subset=D.x > <<9 => 0>>)
    ! Check the data, subset and weights
beta("y ~ x", <<subset => exog_precision_formula>>="~ z")
    ! pass exog_precision_formula=
beta(subset=<<[999] => D.x > 0 => range(50)>>)
    ! a mask with a value for every row, or labels
beta("y ~ <<day => days>>", D.assign(days=(D.day - D.day.min()).dt.days))
    ! (dates - dates.min()).dt.days
beta("y ~ <<day => C(day)>>", D.astype({"day": str}))
    ! holds dates...write C(day)
same(beta(data=reread(put("?", "x")<< => , na_values="?">>)), beta(data=D.drop(3)))
    ! x holds text...na_values=
beta("y ~ np.log(z)", reread(put("?", "z")<< => , na_values="?">>))
    ! z holds text...na_values=
same(beta("y ~ C(site)", put("0", "site")<< => .astype({"site": str})>>),
     beta("y ~ C(site)"))
    ! one label, once as text....astype(str)
beta("y ~ C(id)", reread(D.assign(id=2**60 + D.site),
                         dtype={"id": <<float => "Int64" => str>>}))
    ! dtype='Int64' or dtype=str
beta(freq_weights="count", data=put(<<-1 => nan>>, "count"))
    ! a weight cannot be negative...set them to NaN
beta(offset=D.z.to_numpy()<<[:9] => >>)
    ! Give a value for every row
beta(offset=D.z.set_axis(D.index + 1)<< => .to_numpy()>>)
    ! pass offset.to_numpy()
beta(offset=D.z.set_axis(D.site)<< => .to_numpy()>>)
    ! labels repeat...Pass offset.to_numpy()
beta(offset=<<["x", "z"] => D.x + D.z>>)
    ! combine them into one
beta(offset=X<< => [:, 1]>>)
    ! one value a row
BetaModel(D.y.to_numpy(), X, offset=<<"z" => D.z.to_numpy()>>)
    ! pass the values
BetaModel(D.y, X<<[:, :, None] => >>)
    ! an array or a frame with a row for each observation
beta("y ~ 1", offset=<<D.day => (D.day - D.day.min()).dt.days / 10>>)
    ! not real numbers...dt.days
beta(data=D.assign(x=<<D.site.astype(str) + "%" => D.site>>))
    ! Remove the percent signs
beta(data=pd.read_csv(io.StringIO(D.to_csv(decimal=",")), << => decimal=",">>))
    ! decimal=','
beta(link=<<"logti" => "logit">>)
    ! use one of 'logit'
"""

NEW_ROWS = """
fit().predict(D.assign(g=<<"U" => "u">>))
    ! Did you mean 'u'?
fit().predict(reread(put("?", "x")<< => , na_values="?">>)).dropna()
    ! x holds text...na_values=
beta("y ~ C(s)", D.assign(s=D.site.astype(str))).fit().predict({"s": <<1 => "1">>})
    ! was text when fitted. Write it as it was
fit("y ~ {day.dt.day}").predict({"day": <<[5] => pd.to_datetime(["2020-01-05"])>>})
    ! Convert it with pandas.to_datetime
fit("y ~ {day.dt.day}").predict(
    {"day": D.day.dt.tz_localize("UTC")<< => .dt.tz_localize(None)>>})
    ! .dt.tz_localize(None)
fit("y ~ <<x.rank() => scale(x) => poly(x, 2) => bs(x, df=4)>>").predict(D[:5])
    ! use center, scale, poly or bs
fit(offset="z").predict(D[["x", "g"]], << => offset=0>>)
    ! pass offset= (0 for none)
fit(offset="z").predict(<< => D,>> offset=0)
    ! go with new rows; pass those too
BetaModel(D.y, X).fit().predict(X<<[:, 1:] => >>)
    ! the mean's design has 2
BetaModel(D.y, X, np.c_[X, D.z]).fit().predict(
    X, "var", << => exog_precision=np.c_[X, D.z]>>)
    ! pass exog_precision=
BetaModel(D.y, X, X).fit().predict(X, "var", exog_precision=X<<[:5] => >>)
    ! exog_precision has 5 rows, and the other new data have 96
fit().predict(D, <<exog=D => >>)
    ! give one
fit().predict(D, <<groups="site" => >>)
    ! has no groups to predict with
fit().predict(D, "quantile", << => q=0.9>>)
    ! as in q=0.9
fit("y ~ x", link=<<"log" => "log" => "logit">>).predict({"x": <<99 => 0 => 99>>})
    ! Stay within the fitted range, or refit with the default link
fitted("mixed_beta").predict(
    D, <<groups="sight" => groups="site" => random="averaged">>)
    ! neither a column of the new data nor a fitted group...random='averaged'
fitted("mixed_beta").predict(D.rename(columns={"site": "Site"}), << => groups="Site">>)
    ! pass groups='Site'
fitted("mixed_beta").predict(D, groups={<<"sites" => "site">>: D.site})
    ! Did you mean 'site'?
fitted("mixed_beta").predict(D.assign(site=<<"1" => 1 => "another">>))
    ! Write it as it was, or give it a new name
mixed(groups=D.site.to_numpy() + 50).fit().predict(D, << => groups=D.site + 50>>)
    ! Pass them as groups=
"""


@each_case(RESPONSES + FORMULAS + COLUMNS + NEW_ROWS)
def test_advice_on_data(code, message):
    follow(code, message)


def complaints(calls):
    """What each call says of a keyword that it does not take."""
    for name, function in calls.items():
        needed = [
            None
            for p in inspect.signature(function).parameters.values()
            if p.default is p.empty and p.kind is p.POSITIONAL_OR_KEYWORD
        ]
        with pytest.raises((TypeError, compreg.NotAvailableError)) as caught:
            function(*needed, alhpa=1)
        yield name, caught.value


@pytest.mark.parametrize("name", MODELS)
def test_a_wrong_keyword_names_nothing_private(name):
    results = fitted(name)
    calls = {
        method: getattr(results, method)
        for method, value in inspect.getmembers(type(results), inspect.isfunction)
        if not method.startswith("_")
    }
    calls["fit"] = results.model.fit
    calls["__init__"] = type(results.model)
    calls["from_formula"] = lambda **keywords: build(name, **keywords)
    public = {*NAMES, *calls, "LikelihoodModelResults"}
    for call, error in complaints(calls):
        if isinstance(error, TypeError):
            assert "alhpa" in str(error), call
            for named in re.findall(r"([\w.]+)\(\)", str(error)):
                assert set(named.split(".")) <= public, (call, str(error))
