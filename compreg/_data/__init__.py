"""Frames and formulas in, checked arrays out: for the fitted rows, and for new ones.

Start at `reading`, which lines up the `inputs`, drops the `missing` rows, reads the
`response` and the `groups`, and learns each section's `design` with the help of
`formulas`. The records that it returns are in `sample`. `new_rows` puts the same
designs on other data, and `changes` moves one variable at a time, for margins.
"""
