"""Printed summaries: statsmodels' look, with users' text kept as text in any format."""

import csv
import html
import io
import math
import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest

import numpy as np
from statsmodels.iolib import summary

from compreg._numerics import Array

_WIDTH = 78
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
    """A table of texts: a header row, then rows that each start with their label."""

    data: list[list[str]]
    title: str = ""
    has_header: bool = True

    def widths(self) -> list[int]:
        """The widest cell of each column."""
        return [max(map(len, column)) for column in zip(*self.data, strict=True)]

    def lines(self, widths: Sequence[int], total: int) -> list[str]:
        """Lay the cells out in columns of the given widths, over `total` characters."""
        cells = [max(width + 2, 10) for width in widths[1:]]
        lines = [
            label.ljust(total - sum(cells)) + "".join(map(str.rjust, values, cells))
            for label, *values in self.data
        ]
        return [lines[0], "-" * total, *lines[1:]]

    def needs(self, widths: Sequence[int]) -> int:
        """The characters that a line takes."""
        return widths[0] + sum(max(width + 2, 10) for width in widths[1:])

    def as_text(self) -> str:
        """Render as plain text."""
        whole = replace(self, blocks=()) if isinstance(self, Blocks) else self
        return Summary([whole]).as_text()

    def as_html(self) -> str:
        """Render as an HTML table."""
        caption = f"<caption>{_html(self.title)}</caption>\n" if self.title else ""
        rows = []
        for i, row in enumerate(self.data):
            tags = ["th" if self._is_label(i, j) else "td" for j in range(len(row))]
            cells = (f"<{t}>{_html(c)}</{t}>" for t, c in zip(tags, row, strict=True))
            rows.append(f"<tr>{''.join(cells)}</tr>\n")
        # The classes stop a notebook from reading dollar signs as mathematics.
        classes = "simpletable tex2jax_ignore mathjax_ignore"
        return f'<table class="{classes}">\n{caption}{"".join(rows)}</table>'

    def as_latex_tabular(self) -> str:
        """Render as a LaTeX tabular, with booktabs rules."""
        n_columns = len(self.data[0])
        rows = [
            " & ".join(c.translate(LATEX) for c in row) + r" \\" for row in self.data
        ]
        if self.has_header:
            rows.insert(1, r"\midrule")
        rows.insert(0, r"\toprule")
        if self.title:
            title = self.title.translate(LATEX)
            rows.insert(
                0, rf"\multicolumn{{{n_columns}}}{{c}}{{\textbf{{{title}}}}} \\"
            )
        align = "".join("l" if self._is_label(1, j) else "r" for j in range(n_columns))
        return "\n".join(
            [rf"\begin{{tabular}}{{{align}}}", *rows, r"\bottomrule", r"\end{tabular}"]
        )

    def as_csv(self) -> str:
        """Render as comma-separated values."""
        return _csv([[self.title], *self.data] if self.title else self.data)

    def _is_label(self, row: int, column: int) -> bool:
        return row == 0 or column == 0

    def __str__(self) -> str:
        return self.as_text()

    def _repr_html_(self) -> str:
        return self.as_html()


@dataclass
class Blocks(Grid):
    """One table, as statsmodels' scripts read it, that a summary prints in `blocks`."""

    blocks: Sequence[Grid] = ()


class Facts(Grid):
    """Two columns of labelled facts, as at the top of a summary."""

    def __init__(
        self,
        title: str,
        left: Sequence[tuple[str, str]],
        right: Sequence[tuple[str, str]],
    ) -> None:
        pairs = zip_longest(left, right, fillvalue=("", ""))
        rows = [[a and f"{a}:", b, c and f"{c}:", d] for (a, b), (c, d) in pairs]
        super().__init__(rows, title, has_header=False)

    def _halves(self) -> tuple[int, int]:
        left = max(len(a) + len(b) for a, b, _, _ in self.data)
        right = max(len(c) + len(d) for _, _, c, d in self.data)
        return left + 1, right + 1

    def needs(self, widths: Sequence[int]) -> int:
        """The characters that a line takes."""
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
        return [v for t in self.tables for v in getattr(t, "blocks", None) or [t]]

    def add_extra_txt(self, etext: Sequence[str]) -> None:
        """Add notes below the tables."""
        self.notes.extend(etext)

    def as_text(self) -> str:
        """Render as plain text."""
        shared: dict[tuple[str, ...], list[int]] = {}
        keys = [tuple(table.data[0][1:]) for table in self._printed]
        for key, table in zip(keys, self._printed, strict=True):
            own = table.widths()
            shared[key] = list(map(max, own, shared.get(key, own)))
        layout = [(t, shared[key]) for key, t in zip(keys, self._printed, strict=True)]
        total = max(_WIDTH, *(table.needs(widths) for table, widths in layout))
        lines: list[str] = []
        for table, widths in layout:
            if table.title:
                lines += ["=" * total] * bool(lines) + [
                    table.title.center(total).rstrip()
                ]
            lines += ["=" * total, *table.lines(widths, total)]
        lines.append("=" * total)
        for note in self.notes:
            lines += textwrap.wrap(note, total, subsequent_indent="  ")
        return "\n".join(lines)

    def as_html(self) -> str:
        """Render as HTML."""
        tables = "\n".join(table.as_html() for table in self._printed)
        notes = "<br/>\n".join(map(_html, self.notes))
        return f'{tables}\n<p class="tex2jax_ignore mathjax_ignore">{notes}</p>'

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
