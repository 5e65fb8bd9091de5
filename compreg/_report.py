"""Printed summaries: statsmodels' look, with users' text kept as text in any format."""

import csv
import html
import io
import math
import re
import textwrap
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np
from statsmodels.iolib import summary

from compreg._numerics import Array

Pairs = Sequence[tuple[str, str]]

_WIDTH = 78
# These classes stop a notebook from reading dollar signs as mathematics.
_NO_MATHS = "tex2jax_ignore mathjax_ignore"
LATEX = str.maketrans(
    {
        **{sign: "\\" + sign for sign in "&%$#_{}"},
        **{sign: f"${sign}$" for sign in "<>|"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "[": "{[}",
        "]": "{]}",
        "*": "{*}",
        "φ": r"$\phi$",
        "λ": r"$\lambda$",
        "ν": r"$\nu$",
        "α": r"$\alpha$",
        "∞": r"$\infty$",
        "±": r"$\pm$",
        "×": r"$\times$",
    }
)


def number(value: float, decimals: int = 4) -> str:
    """Write a number with at least three significant digits, however tiny or huge."""
    if not math.isfinite(value):
        return str(value)
    if value == 0 or 10.0 ** (2 - decimals) <= abs(value) < 1e5:
        return f"{value:.{decimals}f}"
    return f"{value:#.3g}" if 1e-3 <= abs(value) < 1 else f"{value:.3e}"


def in_one_notation(values: Array, errors: Array) -> list[list[str]]:
    """Write a table so that the least of its rows' `errors` keeps three digits."""
    sizes = [abs(v[np.isfinite(v) & (v != 0)]) for v in (errors, values)]
    decimals = max(4, 2 - math.floor(math.log10(sizes[0].min(initial=1))))
    is_fixed = decimals <= 7 and sizes[1].max(initial=0) < 1e6
    form = f"{{:z.{decimals}f}}" if is_fixed else "{:.3e}"
    return [list(map(form.format, row)) for row in values.tolist()]


@dataclass
class Grid:
    """A table of texts: a header row, then rows that each start with their label.

    If it has `blocks`, a summary prints those in its place. The whole table is then for
    scripts written for statsmodels, which read ``summary().tables[1]``.
    """

    data: list[list[str]]
    title: str = ""
    blocks: Sequence["Grid"] = ()
    has_header = True

    def least_width(self, widths: Sequence[int]) -> int:
        """The characters that a line needs, given the `widths` of the columns."""
        return sum(widths)

    def lines(self, widths: Sequence[int], total: int) -> list[str]:
        """Lay the cells out in columns of the given widths, over `total` characters."""
        label_width = total - sum(widths[1:])
        header, *rows = (
            label.ljust(label_width) + "".join(map(str.rjust, values, widths[1:]))
            for label, *values in self.data
        )
        return [header, "-" * total, *rows]

    def as_text(self) -> str:
        """Render as plain text."""
        return _text([self])

    def as_html(self) -> str:
        """Render as an HTML table."""
        caption = f"<caption>{_html(self.title)}</caption>\n" if self.title else ""
        rows = []
        for i, row in enumerate(self.data):
            tags = ["th" if self._is_label(i, j) else "td" for j in range(len(row))]
            cells = (f"<{t}>{_html(c)}</{t}>" for t, c in zip(tags, row, strict=True))
            rows.append(f"<tr>{''.join(cells)}</tr>\n")
        body = caption + "".join(rows)
        return f'<table class="simpletable {_NO_MATHS}">\n{body}</table>'

    def as_latex_tabular(self) -> str:
        """Render as a LaTeX tabular, with booktabs rules."""
        n = len(self.data[0])
        align = "".join("l" if self._is_label(1, j) else "r" for j in range(n))
        title = self.title.translate(LATEX)
        cells = ([cell.translate(LATEX) for cell in row] for row in self.data)
        first, *rows = (" & ".join(row) + r" \\" for row in cells)
        lines = [rf"\begin{{tabular}}{{{align}}}"]
        if title:
            lines.append(rf"\multicolumn{{{n}}}{{c}}{{\textbf{{{title}}}}} \\")
        lines += [r"\toprule", first]
        if self.has_header:
            lines.append(r"\midrule")
        return "\n".join([*lines, *rows, r"\bottomrule", r"\end{tabular}"])

    def as_csv(self) -> str:
        """Render as comma-separated values."""
        return _csv([[self.title], *self.data] if self.title else self.data)

    def _is_label(self, row: int, column: int) -> bool:
        return row == 0 or column == 0

    def __str__(self) -> str:
        return self.as_text()

    def _repr_html_(self) -> str:
        return self.as_html()


class Facts(Grid):
    """Two columns of labelled facts, as at the top of a summary."""

    has_header = False

    def __init__(self, title: str, left: Pairs, right: Pairs) -> None:
        pairs = zip_longest(left, right, fillvalue=("", ""))
        rows = [[a and f"{a}:", b, c and f"{c}:", d] for (a, b), (c, d) in pairs]
        super().__init__(rows, title)

    def _halves(self) -> tuple[int, int]:
        """The least widths of the left and the right column."""
        left = max(len(a) + len(b) for a, b, _, _ in self.data)
        right = max(len(c) + len(d) for _, _, c, d in self.data)
        return left + 1, right + 1

    def least_width(self, widths: Sequence[int]) -> int:
        """The characters that a line needs."""
        return sum(self._halves()) + 3

    def lines(self, widths: Sequence[int], total: int) -> list[str]:
        """Lay the facts out over `total` characters."""
        least_left, least_right = self._halves()
        left = min(max(least_left, (total - 3) // 2), total - 3 - least_right)
        return [
            f"{a}{b:>{left - len(a)}}   {c}{d:>{total - 3 - left - len(c)}}".rstrip()
            for a, b, c, d in self.data
        ]

    def _is_label(self, row: int, column: int) -> bool:
        return column % 2 == 0


class Summary(summary.Summary):
    """Tables and notes that print as text, HTML, LaTeX or CSV.

    Attributes
    ----------
    tables : list
        The tables, each with its cells in ``data``.
    notes : list of str
        The sentences below them.
    """

    def __init__(self, tables: Sequence[Grid], notes: Sequence[str] = ()) -> None:
        self.tables = list(tables)
        self.notes = list(notes)

    @property
    def extra_txt(self) -> str | None:
        """The notes, a line each."""
        return "\n".join(self.notes) or None

    @property
    def _printed(self) -> list[Grid]:
        return [grid for t in self.tables for grid in getattr(t, "blocks", ()) or [t]]

    def add_extra_txt(self, etext: Sequence[str]) -> None:
        """Add notes below the tables."""
        self.notes.extend(etext)

    def as_text(self) -> str:
        """Render as plain text."""
        return _text(self._printed, self.notes)

    def as_html(self) -> str:
        """Render as HTML."""
        tables = "\n".join(table.as_html() for table in self._printed)
        notes = "<br/>\n".join(map(_html, self.notes))
        return f'{tables}\n<p class="{_NO_MATHS}">{notes}</p>'

    def as_latex(self) -> str:
        """Render as LaTeX, for a document that loads booktabs."""
        tables = "\n\n".join(table.as_latex_tabular() for table in self._printed)
        notes = " \\newline\n".join(note.translate(LATEX) for note in self.notes)
        return f"\\begin{{center}}\n{tables}\n\\end{{center}}\n\n{notes}".rstrip()

    def as_csv(self) -> str:
        """Render as comma-separated values."""
        tables = "\n".join(table.as_csv() for table in self._printed)
        return f"{tables}\n{_csv([[note] for note in self.notes])}"

    def __repr__(self) -> str:
        return self.as_text()


def _text(grids: Sequence[Grid], notes: Sequence[str] = ()) -> str:
    """Render tables and notes as text. Tables with the same headings line up."""
    rows_under = defaultdict[tuple[str, ...], list[list[str]]](list)
    for grid in grids:
        rows_under[*grid.data[0][1:]] += grid.data
    widths = {headings: _column_widths(rows) for headings, rows in rows_under.items()}
    layout = [(grid, widths[*grid.data[0][1:]]) for grid in grids]
    total = max(_WIDTH, *(grid.least_width(columns) for grid, columns in layout))
    rule, lines = "=" * total, list[str]()
    for grid, columns in layout:
        if grid.title:
            title = grid.title.center(total).rstrip()
            lines += [rule, title] if lines else [title]
        lines += [rule, *grid.lines(columns, total)]
    lines.append(rule)
    for note in notes:
        lines += textwrap.wrap(note, total, subsequent_indent="  ")
    return "\n".join(lines)


def _column_widths(rows: list[list[str]]) -> list[int]:
    label, *values = (max(map(len, column)) for column in zip(*rows, strict=True))
    return [label, *(max(width + 2, 10) for width in values)]


def _html(text: str) -> str:
    return html.escape(text, quote=False)


def _csv(rows: Sequence[Sequence[str]]) -> str:
    def inert(cell: str) -> str:
        """Keep a spreadsheet from running a label as a formula."""
        is_number = re.fullmatch(r"-(inf|[\d.,]+(e[-+]\d+)?)", cell)
        return f"'{cell}" if re.match(r"\s*[-+=@]", cell) and not is_number else cell

    buffer = io.StringIO()
    csv.writer(buffer, lineterminator="\n").writerows(map(inert, row) for row in rows)
    return buffer.getvalue()
