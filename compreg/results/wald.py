"""Tests of hypotheses about the parameters."""

import re
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from patsy import DesignInfo, PatsyError
from scipy import special
from statsmodels.stats.contrast import ContrastResults, MultiCompResult, WaldTestResults
from statsmodels.stats.multitest import multipletests

from compreg._checks.messages import listing, suggestion
from compreg._inference.covariance import root_of, se_of
from compreg._inference.hypotheses import wald_statistic
from compreg._numerics import Array
from compreg.results.estimates import Estimates


class WaldTests(Estimates):
    """Tests that need only the estimates and their covariance."""

    def _constraints(self, r_matrix: Any, cov_p: Any) -> tuple[Array, Array, Array]:
        """R b, what it is tested against, and a root of its covariance."""
        if isinstance(r_matrix, pd.DataFrame | pd.Series):
            r_matrix = r_matrix.to_numpy()
        if isinstance(r_matrix, str):
            # A term may be typed as in the formula, with other spaces than its name.
            for name in (name for name in self._problem.names if " " in name):
                typed = r"\s*".join(map(re.escape, name.replace(" ", "")))
                r_matrix = re.sub(typed, name.replace("\\", r"\\"), r_matrix)
        try:
            parsed = DesignInfo(self._problem.names).linear_constraint(r_matrix)
        except (PatsyError, ValueError) as error:
            raise ValueError(
                f"The constraint cannot be read: {error}\nThe parameters are "
                f"{listing(self._problem.names, 20)}."
            ) from None
        root = self._root if cov_p is None else root_of(np.asarray(cov_p, dtype=float))
        return parsed.coefs @ self._values, parsed.constants[:, 0], parsed.coefs @ root

    def t_test(
        self, r_matrix: Any, cov_p: Any = None, use_t: bool | None = None
    ) -> ContrastResults:
        """Test linear hypotheses one at a time.

        Parameters
        ----------
        r_matrix : str, array_like or tuple
            Equations in the parameters' names, such as ``"sand:depth = silt:depth"``;
            a matrix R, for R b = 0; or (R, q).
        cov_p : array_like, optional
            Another covariance for the parameters.
        use_t : bool, optional
            Whether to use Student's t; by default, as the fit does.

        Returns
        -------
        statsmodels.stats.contrast.ContrastResults

        Examples
        --------
        >>> from compreg import DirichletModel, datasets
        >>> lake = datasets.arctic_lake()
        >>> fit = DirichletModel.from_formula("sand + silt + clay ~ depth", lake).fit()
        >>> round(float(fit.t_test("sand:depth = silt:depth").pvalue), 6)
        0.0
        """
        effect, target, root = self._constraints(r_matrix, cov_p)
        sd, df = se_of(root), self._df_inference
        with np.errstate(all="ignore"):
            statistic = (effect - target) / sd
        if self.use_t if use_t is None else use_t:
            return ContrastResults(effect=effect, t=statistic, sd=sd, df_denom=df)
        return ContrastResults(
            effect=effect, statistic=statistic, sd=sd, df_denom=df, distribution="norm"
        )

    def wald_test(
        self,
        r_matrix: Any,
        cov_p: Any = None,
        invcov: Any = None,
        use_f: bool | None = None,
        df_constraints: int | None = None,
        scalar: bool = True,
    ) -> ContrastResults:
        """Test linear hypotheses jointly.

        Parameters
        ----------
        r_matrix, cov_p
            As for `t_test`.
        invcov : array_like, optional
            The inverse covariance of R b, if it is known.
        use_f : bool, optional
            Whether to use F in place of chi-squared; by default, if the fit uses t.
        df_constraints : int, optional
            The degrees of freedom; by default, the rank of the constraints.
        scalar : bool
            Accepted for statsmodels' sake; the statistic is always a number.

        Returns
        -------
        statsmodels.stats.contrast.ContrastResults

        Examples
        --------
        >>> from compreg import DirichletModel, datasets
        >>> lake = datasets.arctic_lake()
        >>> fit = DirichletModel.from_formula("sand + silt + clay ~ depth", lake).fit()
        >>> round(fit.wald_test("sand:depth = 0, silt:depth = 0").statistic, 1)
        93.1
        """
        effect, target, root = self._constraints(r_matrix, cov_p)
        statistic, df = self._wald(effect - target, root)
        if invcov is not None:
            statistic = float(
                (effect - target) @ np.asarray(invcov) @ (effect - target)
            )
        df = df_constraints or df
        if self.use_t if use_f is None else use_f:
            return ContrastResults(
                F=statistic / df, df_denom=self._df_inference, df_num=df
            )
        return ContrastResults(
            chi2=statistic,
            df_denom=df,
            statistic=statistic,
            distribution="chi2",
            distargs=(df,),
        )

    def _wald(self, gaps: Array, root: Array) -> tuple[float, int]:
        statistic, df = wald_statistic(gaps, root)
        # G clusters span only G - 1 directions, so more cannot be tested at once.
        if self._errors.cluster_counts and min(len(gaps), df + 1) > self._df_inference:
            return np.nan, len(gaps)
        return statistic, df

    def _wald_pvalue(self, statistic: float, df: int) -> float:
        if self.use_t:
            return float(special.fdtrc(df, self._df_inference, statistic / df))
        return float(special.chdtrc(df, statistic))

    def _term_positions(self) -> dict[str, list[int]]:
        """Each term's parameters, in all the predictors of its section."""
        found: dict[str, list[int]] = {}
        for predictor in self._problem.predictors:
            design = self._problem.spec.designs.get(predictor.section)
            prefix = "" if predictor.section == "mean" else f"{predictor.section}:"
            for term, columns in design.terms.items() if design else ():
                found.setdefault(prefix + term, []).extend(
                    predictor.at.start + c for c in columns
                )
        return found

    def wald_test_terms(
        self,
        skip_single: bool = False,
        extra_constraints: list[tuple[str, Any]] | None = None,
        combine_terms: list[str] | None = None,
        scalar: bool = True,
    ) -> WaldTestResults:
        """Test each term, jointly over its columns and over all the parts.

        Parameters
        ----------
        skip_single : bool
            Whether to leave out terms with a single parameter.
        extra_constraints : list of (name, constraint), optional
            More joint tests for the table.
        combine_terms : list of str, optional
            For each text, a joint test of all the terms whose name holds it.
        scalar : bool
            Accepted for statsmodels' sake.

        Returns
        -------
        statsmodels.stats.contrast.WaldTestResults
            With the tests in ``table``.

        Examples
        --------
        >>> from compreg import DirichletModel, datasets
        >>> lake = datasets.arctic_lake()
        >>> fit = DirichletModel.from_formula("sand + silt + clay ~ depth", lake).fit()
        >>> fit.wald_test_terms().table["df_constraint"].to_dict()
        {'Intercept': 2, 'depth': 2, 'precision:Intercept': 1}
        """
        terms = self._term_positions()
        tests = [
            (name, at) for name, at in terms.items() if len(at) > 1 or not skip_single
        ]
        for text in combine_terms or ():
            tests.append(
                (text, [i for name, at in terms.items() if text in name for i in at])
            )
            if not tests[-1][1]:
                raise ValueError(f"No term holds {text!r}. {suggestion(text, terms)}")
        rows = [
            (name, *self._wald(self._values[at], self._root[at])) for name, at in tests
        ]
        for name, constraint in extra_constraints or ():
            effect, target, root = self._constraints(constraint, None)
            rows.append((name, *self._wald(effect - target, root)))
        table = pd.DataFrame(
            [
                (s / df if self.use_t else s, self._wald_pvalue(s, df), df)
                for _, s, df in rows
            ],
            index=[name for name, _, _ in rows],
            columns=["statistic", "pvalue", "df_constraint"],
        )
        if self.use_t:
            table["df_denom"] = self._df_inference
        return WaldTestResults(None, "F" if self.use_t else "chi2", None, table=table)

    def t_test_pairwise(
        self,
        term_name: str,
        method: str | list[str] = "hs",
        alpha: float = 0.05,
        factor_labels: list[str] | None = None,
    ) -> MultiCompResult:
        """Compare a factor's levels in pairs, in the equation of every part.

        For a numeric term of a model for parts, compare the parts in pairs instead.

        Parameters
        ----------
        term_name : str
            A term, as `wald_test_terms` names it.
        method : str or list of str
            statsmodels' adjustments for multiple tests, over the whole table.
        alpha : float
            The level for intervals and rejections.
        factor_labels : list of str, optional
            Other names for the levels.

        Returns
        -------
        statsmodels.stats.contrast.MultiCompResult
            With the tests in ``result_frame``.

        Examples
        --------
        >>> from compreg import DirichletModel, datasets
        >>> lake = datasets.arctic_lake()
        >>> fit = DirichletModel.from_formula("sand + silt + clay ~ depth", lake).fit()
        >>> list(fit.t_test_pairwise("depth").result_frame.index)
        ['silt-sand', 'clay-sand', 'clay-silt']
        """
        terms = self._term_positions()
        if term_name not in terms:
            raise ValueError(
                f"There is no term {term_name!r}. {suggestion(term_name, terms)}"
            )
        at = terms[term_name]
        predictors = [
            p
            for p in self._problem.predictors
            if p.at.start <= at[-1] and at[0] < p.at.stop
        ]
        section, spec = predictors[0].section, self._problem.spec
        design, own = spec.designs[section], term_name.removeprefix(f"{section}:")
        members = next(members for name, members in design.products if name == own)
        factor = design.factors[members[0][0]] if len(members) == 1 else None
        if factor is not None and factor.levels is not None:
            levels, coding = (
                factor_labels or factor.levels,
                factor.codings[members[0][1]][1],
            )
            prefixes = [
                f"{p.label}:" if len(predictors) > 1 else "" for p in predictors
            ]
        elif section == "mean" and len(at) == len(predictors) and not spec.one_share:
            levels, coding, prefixes = spec.parts, self._family.embedding, [""]  # type: ignore[assignment]
        else:
            raise ValueError(
                f"{term_name} is not a factor on its own, so it has no pairs to "
                "compare."
            )
        if len(levels) != len(coding):
            raise ValueError(
                f"factor_labels needs {len(coding)} names, and has {len(levels)}."
            )

        pairs = list(combinations(range(len(levels)), 2))
        differences = np.array([coding[j].astype(float) - coding[i] for i, j in pairs])
        contrasts = np.zeros((len(prefixes) * len(pairs), len(self._values)))
        contrasts[:, at] = np.kron(np.eye(len(prefixes)), differences)
        labels = [f"{p}{levels[j]}-{levels[i]}" for p in prefixes for i, j in pairs]
        letter = "t" if self.use_t else "z"
        se = se_of(contrasts @ self._root)
        frame = pd.DataFrame(
            self._inference(contrasts @ self._values, se, alpha),
            labels,
            [
                "coef",
                "std err",
                letter,
                f"P>|{letter}|",
                "Conf. Int. Low",
                "Conf. Int. Upp.",
            ],
        )
        for one in [method] if isinstance(method, str) else method:
            reject, adjusted = multipletests(frame.iloc[:, 3], alpha, one)[:2]
            frame[f"pvalue-{one}"], frame[f"reject-{one}"] = adjusted, reject
        return MultiCompResult(frame, contrasts, term_name, labels, coding)
