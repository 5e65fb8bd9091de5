"""Refuse a design that is too large, before it is built."""

MOST_PARAMETERS = 10_000
MOST_CELLS = 1_000_000_000
# More dummies than this take minutes, where absorbing them takes under a second.
MOST_DUMMIES = 3_000


class SizeCheck:
    """Counts parameters section by section, given the width of each term."""

    def __init__(self, n_rows: int, n_parts: int) -> None:
        self._n_rows, self._n_parts, self._total = n_rows, n_parts, 0

    def __call__(self, section: str, widths: dict[str, int]) -> None:
        if not widths:
            raise ValueError(
                f"The {section} has no terms; write 1 for an intercept alone."
            )
        columns, widest = sum(widths.values()), max(widths, key=widths.__getitem__)
        self._total += columns * (1 if section == "precision" else self._n_parts - 1)
        advice = "Use fewer terms, or more rows."
        if widths[widest] > max(2, columns // 2):
            advice = (
                f"{widest} alone makes {widths[widest]:,} columns. If it is an ID, "
                "pass it as absorb= for its fixed effects, make it a random term as in "
                "(1 | id), or pass it as groups= to cluster errors."
            )
        if self._total > MOST_PARAMETERS:
            raise ValueError(
                f"The model would have {self._total:,} parameters, and the limit is "
                f"{MOST_PARAMETERS:,}. {advice}"
            )
        if section == "mean" and widths[widest] > max(MOST_DUMMIES, columns // 2):
            raise ValueError(f"One term can have {MOST_DUMMIES:,} columns. {advice}")
        if columns > self._n_rows:
            raise ValueError(
                f"The {section} has {columns:,} columns for {self._n_rows:,} rows, "
                f"which is more parameters than the data can give. {advice}"
            )
        if columns * self._n_rows > MOST_CELLS:
            raise ValueError(
                f"The {section}'s design would hold {columns * self._n_rows:,} values, "
                f"and the limit is {MOST_CELLS:,}. {advice}"
            )
