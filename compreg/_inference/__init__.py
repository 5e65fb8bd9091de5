"""Covariances, predictions, margins and tests, written once for every family."""
