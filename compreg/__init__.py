"""Regression and density estimation for shares of a whole."""

from compreg import datasets, simplex

__all__ = ["datasets", "simplex"]
