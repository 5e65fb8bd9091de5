"""The blocks that make up a linear predictor, one kind a file.

A block holds its columns on some rows, applies coefficients to them, and says how its
parameters in θ map to those that users see. Rows are on the last axis of every array.
"""
