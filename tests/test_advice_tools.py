"""The advice of simplex, kde and fit_many; test_advice explains the tables."""

import numpy as np

from compreg import fit_many, kde
from tests.test_advice import D, P, each_case, follow

SIMPLEX = """
ilr(P, <<[[1, 1, -1], [1, -1, 0]] => balance_basis([[1, 1, -1], [1, -1, 0]])>>)
    ! pass balance_basis(signs)
balance_basis(np.array([[1, 1], [1, -1], [-1, 0]])<< => .T>>)
    ! Transpose it
balance_basis([[1, 1, -1], [1, -1, <<nan => 0>>]])
    ! y3 has 1 value other than +1, -1 and 0 (first at index 1)
balance_basis([[1, 1, -1], [1, <<1 => -1>>, 0]])
    ! Row 1 of signs needs at least one +1 and one -1
balance_basis([[1, 1, -1], <<[1, 0, -1] => [1, -1, 0]>>])
    ! Row 1 of signs splits (y1, y3)...Make it split (y1, y2)
balance_basis(pd.DataFrame([[1, 1, -1], [1, -1, 0]], ["p", <<"p" => "q">>]))
    ! several rows named 'p'
same(replace_zeros([60, 40, <<-1 => 0>>], 1), [59.61, 39.74, 0.65])
    ! below 0...set them to 0 first...replace_zeros
replace_zeros(put(-9, "a0", P0)<< => .drop(3)>>, 0.001)
    ! below 0...drop their rows
closure(D[["a", "b", <<"g" => >>]])
    ! g holds text...if it holds labels, leave it out
same(replace_zeros([[600, 400, 0], [5, 5, 400]], << => 1>>)[0, 2], 0.65)
    ! Give one in detection_limit=; for counts, it is 1
replace_zeros(P0, {"a0": 0.001, "b0": 0.001, << => "c0": 0.001>>})
    ! c0 has...Give one in detection_limit=
replace_zeros(P0, [0.001] * <<2 => 1 * 3>>)
    ! one for each of the 3 parts
replace_zeros(P0, <<5 => 0.005>>)
    ! exceeds every value...in the same unit as the data
replace_zeros([0.6, 0.4, 0], <<5 => 0.05>>)
    ! use up all of 1 row...in the same unit as the data
clr(<<P0 => replace_zeros(P0, 0.001)>>)
    ! exactly 0...replace_zeros
closure(<<D[["y"]] => np.c_[D.y, 1 - D.y]>>)
    ! use y and 1 - y
closure(P.set_axis(["a", "b", <<"b" => "c">>], axis=1))
    ! several columns named b; rename them
aitchison_distance(P.to_numpy(), P.to_numpy()[:<<2 => 1 => 96>>])
    ! either the same rows or one row
same(alr_inv(alr(P), parts=["a", "b", << => "c">>]), P)
    ! parts needs 3 names
same(ilr(P, <<np.eye(3) => ilr_basis(3)>>), ilr(P))
    ! like ilr_basis's
"""

DENSITIES = """
LogRatioKDE(P[:<<0 => 1>>], np.eye(2))
    ! needs at least one
LogRatioKDE(put(nan, "a", P)<< => .dropna()>>)
    ! missing (NaN)...drop
LogRatioKDE(put(-9, "a", P)<< => .drop(3)>>)
    ! below 0...drop their rows
<<LogRatioKDE(P0) => DirichletKDE(P0) => LogRatioKDE(replace_zeros(P0, 0.001))>>
    ! DirichletKDE...replace_zeros
LogRatioKDE(P[:2], << => np.eye(2)>>)
    ! give bw= a matrix
LogRatioKDE(P.assign(d=2 * P.a)<< => .drop(columns="a")>>)
    ! a and d are proportional...drop one
LogRatioKDE(P.assign(d=np.sqrt(P.a * P.b))<< => .drop(columns="b")>>)
    ! Drop one of these parts
LogRatioKDE(uniform(40, 8), <<"lscv" => "plugin" => "normal" => np.eye(7)>>)
    ! at most 7 parts...bw='plugin'...or a matrix
LogRatioKDE(P, 0.3<< => **2 * np.eye(2)>>)
    ! h**2 * numpy.eye(2)
LogRatioKDE(P, [[1, 0], [0, << => 1>>]])
    ! 2 × 2 matrix
LogRatioKDE(P, [[1, 0], [0, <<nan => 1>>]])
    ! no NaN
LogRatioKDE(P, np.tri(2) << => @ np.tri(2).T>>)
    ! a covariance matrix, not its factor
LogRatioKDE(P, <<- => >>np.eye(2))
    ! must be a covariance matrix
DirichletKDE(P[:1], << => 0.1>>)
    ! Give bw= a number
DirichletKDE(<<P.assign(d=0) => P => P.assign(d=0), 0.1>>)
    ! Drop that part, or give bw= a number
DirichletKDE(uniform(40, 21), <<"lscv" => "likelihood" => 0.1>>)
    ! Use bw='likelihood', or give bw= a number
<<DirichletKDE => LogRatioKDE => DirichletKDE>>(uniform(20_001, 2), << => => 0.1>>)
    ! LogRatioKDE...or give bw= a number
DirichletKDE(P, <<-1 => "likelihood" => "lscv" => 0.1>>)
    ! 'likelihood', 'lscv' or a positive number
<<AdaptiveKDE(P[:3]) => AdaptiveKDE(P.iloc[:3, :2]) => LogRatioKDE(P[:3], np.eye(2))>>
    ! at least 4 distinct rows
<<AdaptiveKDE => LogRatioKDE>>(uniform(60, 41))
    ! at most 40 parts
<<AdaptiveKDE => LogRatioKDE>>(uniform(100_001, 5))
    ! at most 100,000 distinct rows
LogRatioKDE(uniform(<<100_001 => 500>>, 5), "normal").outliers()
    ! at most 100,000 rows...Fit a sample
LogRatioKDE(P[:<<1 => 2>>], np.eye(2)).loo_logpdf()
    ! needs at least 2
plot_densities(<<[density] => {"all": density}>>)
    ! map each group's name
plot_densities({1: density, 2: LogRatioKDE(P<<.add_prefix("x") => >>)})
    ! 2 has the parts xa, xb, xc...the same parts
density.pdf([0.2, 0.3, << => 0.5>>])
    ! Give every part
same(density.pdf(P.set_axis(list("pqr"), axis=1)<< => .to_numpy()>>), density.pdf(P))
    ! To match parts by position, pass an array
density.plot(probs=[<< => 0.5>>])
    ! at least one probability
density.plot(parts=["a", <<"a" => "b">>])
    ! two or more different parts
NormalMixture([<<2 => 1>>], [[0]], [1])
    ! sum to 1
NormalMixture([1], <<[0, 0] => [[0, 0]]>>, [np.eye(2)])
    ! means needs 1 row
NormalMixture([1], [[<<nan => 0>>]], [1])
    ! give finite numbers
NormalMixture([1], [[0]], [1], parts=["a", <<"a" => "b">>])
    ! needs 2 different names
normal().ise(<<DirichletKDE => LogRatioKDE>>(P))
    ! needs a LogRatioKDE
normal(parts=list(<<"pqr" => "abc">>)).ise(density)
    ! they must be the same
ise_study([<<density => normal()>>], ["normal"], n=20, n_samples=2, rng=0)
    ! must be a NormalMixture
ise_study([normal("p"), normal(<<"p" => "q">>)], ["normal"], n=20, n_samples=2, rng=0)
    ! need different names
"""

MANY = """
many(test=<<"X" => "x">>).pvalue
    ! Did you mean 'x'?
many("~ <<0 + => >> x").pvalue
    ! add an intercept
many("<<y => >> ~ x").pvalue
    ! takes no response
many("~ x <<+ z + weight | z => >>", D[:5]).pvalue
    ! use fewer terms
many("~ x | g", put(<<"rare" => "u">>, "g")).pvalue
    ! Merge it with another
fit_many(P.to_numpy().T<< => .T>>, "~ x", D, test="x").pvalue
    ! responses has shape (3, 96)...Transpose it
plot_volcano(many()<<.assign(pvalue=nan) => >>)
    ! No response has a p-value
"""


def uniform(n_rows, n_parts):
    return np.random.default_rng(0).dirichlet(np.ones(n_parts), n_rows)


def normal(name="", parts=None):
    return kde.NormalMixture([1], [[0, 0]], [np.eye(2)], name, parts)


def many(formula="~ x", data=D, test="x"):
    return fit_many(data[["a", "b"]], formula, data, test=test)


@each_case(SIMPLEX + DENSITIES + MANY)
def test_advice_of_tools(code, message):
    density = kde.LogRatioKDE(P, "normal")
    follow(code, message, uniform=uniform, normal=normal, many=many, density=density)
