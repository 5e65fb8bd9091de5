"""From a formula's text to the values of its factors, on fitted rows and on new ones.

`parsing` splits the text into terms, and those into factors. `syntax` sorts the names
in a factor's code, and `scope` copies the caller's objects among them. `expressions`
runs the code, and remembers what it learnt of the fitted rows. `factors` checks the
values and codes the levels, and `rowwise` finds out whether new rows can have any.
"""
