"""A result as HTML: a comparison for a notebook, and a report. Templates escape all text."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from muralinpaint.errors import OutputError
from muralinpaint.io.files import atomic_write, check_not_input
from muralinpaint.restoration.results.protocol import ResultView
from muralinpaint.restoration.results.records import format_record
from muralinpaint.restoration.results.report_content import collect_report_content, make_comparison
from muralinpaint.restoration.results.viewport import Viewport

_NOTEBOOK_SIDE = 900


@cache
def _load_environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("muralinpaint.restoration.results"),
        autoescape=True,
        undefined=StrictUndefined,
    )
    environment.filters["thousands"] = "{:,}".format
    return environment


def render_comparison(result: ResultView) -> str:
    """Returns an HTML fragment with the source and the result under a slider."""
    comparison = make_comparison(Viewport.fit_image(result, _NOTEBOOK_SIDE))
    return _load_environment().get_template("comparison.html").render(comparison=comparison)


def render_report(
    result: ResultView, record: Mapping[str, Any], options: Mapping[str, Any]
) -> bytes:
    """Returns the report as a UTF-8 page.

    Args:
        result: The result.
        record: Its record, as it is being saved.
        options: Validated `ReportOptions`.
    """
    page = (
        _load_environment()
        .get_template("report.html")
        .render(
            collect_report_content(result, options),
            record=record,
            record_text=format_record(record),
            options=options,
        )
    )
    return page.encode(errors="backslashreplace")


def write_report(result: ResultView, path: Path, options: Mapping[str, Any]) -> Path:
    """Implements `Result.save_report`, with validated `options`."""
    if path.suffix.lower() not in (".html", ".htm"):
        raise OutputError(f"Cannot write the report {path}: expected the suffix .html.")
    check_not_input(path, result.protected_paths)
    with atomic_write(path) as temporary_path:
        temporary_path.write_bytes(render_report(result, result.record, options))
    return path
