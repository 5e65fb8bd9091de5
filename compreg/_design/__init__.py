"""Formulas, checks on data, missing rows and new data. The only user of formulaic."""
