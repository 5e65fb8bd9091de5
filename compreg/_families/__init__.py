"""One file a distribution: responses and linear predictors in, per-row terms out.

Arrays have parts or predictors on the first axis and rows on the last, with any batch
axis between. A predictor that is the same in every row may have a last axis of 1.
"""
