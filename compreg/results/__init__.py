"""The results of a fit: one class, whose methods stand in this folder by topic.

Each method checks its arguments, calls `_inference` on the frozen fit, and labels what
comes back.
"""
