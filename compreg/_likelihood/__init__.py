"""Equations and parameter layout; sums a family's rows, and finds the maximum.

Everything here works in θ, the coefficients of each design's orthonormal basis.
"""
