"""Markdown and CSV tables, with user-supplied text escaped."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from typing import Any


def escape_markdown(text: object) -> str:
    """Returns `text` on one line, with Markdown's special characters escaped."""
    return re.sub(r"([\\`*\[\]<>|$&~]|\b_|_\b)", r"\\\1", " ".join(str(text).split()))


def format_markdown_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    """Returns a Markdown table whose columns are padded to align in a terminal."""
    lines = [[escape_markdown(cell) for cell in row] for row in (header, *rows)]
    widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(
        f"| {' | '.join(map(str.ljust, line, widths, strict=True))} |" for line in lines
    )


def format_csv(rows: Sequence[Mapping[str, Any]]) -> str:
    """Returns CSV, with an apostrophe before text that a spreadsheet would run as a formula."""

    def escape_formula(cell: Any) -> Any:
        return f"'{cell}" if isinstance(cell, str) and re.match(r"\s*[=+@-]|[\t\r]", cell) else cell

    text = io.StringIO()
    writer = csv.DictWriter(text, list(dict.fromkeys(key for row in rows for key in row)))
    writer.writeheader()
    writer.writerows({key: escape_formula(cell) for key, cell in row.items()} for row in rows)
    return text.getvalue()
