"""Tests and intervals that keep their level with few rows, clusters or groups.

`correction` says what is known of a fit's covariance: its bias, and its own error.
`precision`, `groups` and `clusters` work that out; `laws` turns it into p-values.
"""
