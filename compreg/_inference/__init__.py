"""Functions of a fit, on bare arrays: errors, tests, predictions, margins, refits."""
