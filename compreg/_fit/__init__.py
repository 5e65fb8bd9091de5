"""From a family and its term blocks to a frozen record of the fit.

Everything here works in θ: the coefficients of each dense block's orthonormal columns,
then the entries of each random block's Λ. `layout` alone maps θ to named parameters.
"""
