import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

from compreg import datasets, simplex

LAKE = datasets.arctic_lake()[["sand", "silt", "clay"]].set_axis(range(100, 139))
compositions = arrays(
    float,
    st.tuples(st.integers(1, 4), st.integers(2, 6)),
    elements=st.floats(1e-12, 1e9),
)


@given(compositions)
def test_inverses_close(x):
    closed = x / x.sum(axis=1, keepdims=True)
    assert_allclose(simplex.closure(x), closed, rtol=1e-13)
    assert_allclose(simplex.alr_inv(simplex.alr(x, 0), 0), closed, rtol=1e-12)
    assert_allclose(simplex.clr_inv(simplex.clr(x)), closed, rtol=1e-12)
    assert_allclose(simplex.ilr_inv(simplex.ilr(x)), closed, rtol=1e-12)


@given(compositions)
def test_ilr_is_an_isometry(x):
    y = np.roll(x, 1, axis=1)
    euclidean = np.linalg.norm(simplex.ilr(x) - simplex.ilr(y), axis=1)
    assert_allclose(simplex.aitchison_distance(x, y), euclidean, atol=1e-12)


def test_ilr_follows_its_definition():
    a, b, c = 0.2, 0.3, 0.5
    expected = [np.log(a / b) / np.sqrt(2), np.log(a * b / c**2) / np.sqrt(6)]
    assert_allclose(simplex.ilr([a, b, c]), expected)


def test_labels_survive_a_round_trip():
    closed = simplex.closure(LAKE)
    assert_frame_equal(simplex.alr_inv(simplex.alr(LAKE, "sand")), closed)
    assert_frame_equal(simplex.ilr_inv(simplex.ilr(LAKE)), closed)
    assert_frame_equal(simplex.clr_inv(simplex.clr(LAKE)), closed)
    typed = pd.DataFrame({"a/c": [0.0], "b/c": [0.0]})
    assert list(simplex.alr_inv(typed)) == ["a", "b", "c"]
    assert list(simplex.clr(LAKE.iloc[0]).index) == list(LAKE)


def test_distance_matches_by_label():
    assert_allclose(simplex.aitchison_distance(LAKE, LAKE.iloc[::-1, ::-1]), 0)
    assert simplex.aitchison_distance(LAKE.iloc[3], LAKE)[103] == 0


def test_large_input_equals_the_plain_formula():
    x = np.random.default_rng(0).gamma(2, size=(60_000, 4))
    assert_allclose(simplex.alr(x), np.log(x[:, :3] / x[:, 3:]), atol=1e-13)


def test_extreme_coordinates_do_not_overflow():
    assert_allclose(
        simplex.alr_inv([800, 799]), [0.731058578630005, 0.268941421369995, 0]
    )


def test_missing_rows_stay_missing():
    out = simplex.clr([[1, 2, np.nan], [1, 1, 1]])
    assert np.isnan(out[0]).all()
    assert_allclose(out[1], 0)


def test_squeeze_counts_complete_rows():
    out = simplex.squeeze(pd.Series([0, np.nan, 1], name="cover"))
    assert_allclose(out, [0.25, np.nan, 0.75])
    assert out.name == "cover"
    assert_allclose(simplex.squeeze([[0, 0, 5], [1, 1, 1]])[0], [1 / 6, 1 / 6, 2 / 3])


def test_replace_zeros_keeps_totals_and_ratios():
    tills = datasets.glacial_tills().iloc[:, :4]
    out = simplex.replace_zeros(tills, {"miscellaneous": 0.2, "crystalline": 0.1})
    assert_allclose(out.sum(axis=1), tills.sum(axis=1))
    assert_allclose(
        out.iloc[:, 0] / out.iloc[:, 1], tills.iloc[:, 0] / tills.iloc[:, 1]
    )
    assert_allclose(out.miscellaneous[tills.miscellaneous == 0], 0.13)
    assert_allclose(out.crystalline[tills.crystalline == 0], 0.065)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: simplex.alr(LAKE.assign(silt=0.0)), "silt has 39 values of exactly 0"),
        (lambda: simplex.closure([[1, 2], [0, 0]]), "0 in 1 row .first at index 1"),
        (lambda: simplex.closure([[1, -2]]), "y2 has 1 value below 0"),
        (lambda: simplex.alr(LAKE, "Sand"), "Did you mean 'sand'"),
        (lambda: simplex.squeeze([10, 50]), "divide them by 100"),
        (lambda: simplex.ilr(LAKE, np.ones((3, 2))), "orthonormal"),
        (lambda: simplex.replace_zeros([[1, 0], [2, 0]]), "y2 .* detection limit"),
        (lambda: simplex.replace_zeros([0.5, 0.5, 0], 5), "same unit"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_a_labelled_basis_is_matched_by_name():
    basis = pd.DataFrame(simplex.ilr_basis(3), LAKE.columns, ["first", "second"])
    found = simplex.ilr(LAKE.iloc[:, ::-1], basis)
    assert list(found) == ["first", "second"]
    assert_allclose(found, simplex.ilr(LAKE))
    back = simplex.ilr_inv(found.iloc[:, ::-1], basis.iloc[[1, 2, 0]])
    assert_allclose(back[LAKE.columns], simplex.closure(LAKE))
    assert_allclose(
        simplex.alr_inv(simplex.alr(LAKE).iloc[:, ::-1]), simplex.closure(LAKE)
    )
    with pytest.raises(ValueError, match=r"labels of basis do not match.*'Sand'"):
        simplex.ilr(LAKE, basis.rename({"sand": "Sand"}))


def test_limits_for_each_cell_are_matched_by_name():
    x = pd.DataFrame({"Cu": [0, 5.0], "Ni": [3, 0.0], "Ti": [900.0, 800]})
    limits = pd.DataFrame({"Ni": [4.0, 2], "Cu": [3.0, 1]}, index=[1, 0])
    out = simplex.replace_zeros(x, limits)
    assert_allclose([out.Cu[0], out.Ni[1]], [0.65, 2.6])


def test_a_limit_is_taken_from_the_data_only_if_they_show_one():
    counts = pd.DataFrame(
        {"a": [500, 400, 300, 450], "b": [3, 0, 1, 9], "c": [0, 0, 0, 400]}
    )
    for data in (counts, simplex.closure(counts[["a", "c"]])):
        with pytest.raises(ValueError, match=r"c has zeros.*no evidence"):
            simplex.replace_zeros(data)
    assert_allclose(simplex.replace_zeros(counts, 1).c[:3], 0.65)
    assert_allclose(simplex.replace_zeros(counts[["a", "b"]]).b[1], 0.65)
    tills = datasets.glacial_tills().iloc[:, :4]
    least = tills[tills > 0].min()
    assert_allclose(simplex.replace_zeros(tills), simplex.replace_zeros(tills, least))
    with pytest.raises(ValueError, match="b, 10, exceeds every value"):
        simplex.replace_zeros(counts, 10)


def test_balances_are_scaled_log_ratios_of_geometric_means():
    signs = pd.DataFrame(
        [[1, -1, 0, 0], [1, 1, -1, -1], [0, 0, -1, 1]], list("pqr"), list("abcd")
    )
    x = pd.DataFrame([[7.0, 2, 3, 5]], columns=list("dabc"))
    basis = simplex.balance_basis(signs)
    y = simplex.ilr(x, basis)
    expected = np.log([2 / 3, 6 / 35, 7 / 5]) * [0.5**0.5, 0.5, 0.5**0.5]
    assert_allclose(y[["p", "q", "r"]], [expected])
    assert_allclose(simplex.ilr_inv(y, basis)[x.columns], x / 17)


@given(st.integers(2, 9), st.integers(0, 999))
def test_any_partition_gives_an_orthonormal_basis(n_parts, seed):
    rng, signs = np.random.default_rng(seed), np.zeros((n_parts - 1, n_parts))
    groups = [rng.permutation(n_parts)]
    for row in signs:
        sides = np.split(group := groups.pop(), [rng.integers(1, len(group))])
        row[sides[0]], row[sides[1]] = 1, -1
        groups += [side for side in sides if len(side) > 1]
    basis = simplex.balance_basis(signs := rng.permutation(signs))
    assert (np.sign(basis.T) == signs).all(axis=None)
    x = pd.DataFrame(rng.random((1, n_parts))).add_prefix("part")
    norms = [np.linalg.norm(y) for y in (simplex.ilr(x, basis), simplex.clr(x))]
    assert_allclose(*norms)


def test_coordinates_remember_their_basis():
    parts = datasets.arctic_lake()[["sand", "silt", "clay"]]
    signs = pd.DataFrame([[1, -1, -1], [0, 1, -1]], ["coarse", "fine"], parts.columns)
    named = simplex.balance_basis(signs)
    for basis in named, named.to_numpy(), named[::-1]:
        coordinates = simplex.ilr(parts, basis)
        for own in coordinates, coordinates.iloc[:, ::-1]:
            back = simplex.ilr_inv(own)
            assert_frame_equal(back, simplex.closure(parts))
