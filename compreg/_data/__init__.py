"""Frames and formulas in, checked arrays out: for the fitted rows, and for new ones."""
