"""The keywords that the models share, described once."""

import re
from inspect import cleandoc, signature

_SHARED = """
exog : array_like
    The mean's design, with a constant column if one is wanted.
exog_precision : array_like, optional
    The precision's design; a constant by default.
link : {"logit", "probit", "cloglog", "loglog", "cauchit", "log"}
    The mean's link, by name or as a statsmodels link.
link_precision : {"log", "identity", "sqrt"}
    The precision's link.
offset : array_like, optional
    A known term of the mean's linear predictor.
exog_inflation : array_like, optional
    The design for the log-odds of the exact values; a constant by default.
reference : label or int, optional
    The part that the others are set against; the last by default.
parametrization : {"mean", "alpha"}
    "mean" makes ln(μ_j / μ_reference) and ln φ linear. "alpha" makes ln α_j
    linear for every part, and has no precision equation.
freq_weights : array_like, optional
    How many times each row was observed.
prob_weights : array_like, optional
    Sampling weights, which make the errors a sandwich.
absorb : str, array_like or list of them, optional
    Factors, such as ``["firm", "state:year"]``, whose fixed effects in the mean are
    estimated but kept out of ``params``. They replace the intercept.
collinear : {"raise", "drop"}
    Whether a redundant column is an error, or is left out and listed.
missing : {"raise", "drop"}
    What to do with rows that hold NaN.
"""
_ENTRY = re.compile(r"^((\w+) : .*\n(?: .*\n)+)", re.MULTILINE)


def completed_docstring(model: type) -> str:
    """The model's docstring with every keyword, in the order of its signature."""
    text = cleandoc(model.__doc__ or "")
    if not (own := _ENTRY.findall(text)):
        return text
    entries = {name: entry for entry, name in _ENTRY.findall(_SHARED) + own}
    every = "".join(entries[name] for name in signature(model).parameters)
    return text.replace("".join(entry for entry, _ in own), every)
