"""The options of a report, declared once for `Result`, directory runs and the command."""

import datetime
from collections.abc import Mapping
from typing import Annotated, Any, TypedDict

from annotated_types import Gt

from muralinpaint.options import OptionHelp


class ReportOptions(TypedDict, total=False):
    """What a report states beyond the result. None is the same as leaving an option out."""

    title: Annotated[str | None, OptionHelp("The report's title. Default: from the file name.")]
    author: Annotated[str | None, OptionHelp("The report's author.")]
    date: Annotated[
        str | datetime.date | None, OptionHelp("The report's date, shown as given.", str)
    ]
    notes: Annotated[str | None, OptionHelp("Plain text for the report's first page.")]
    mm_per_pixel: Annotated[
        float | None,
        Gt(0),
        OptionHelp("The width of one pixel on the wall, for the report's areas and scale bars."),
    ]


def validate_report_options(options: Mapping[str, Any] | None) -> dict[str, Any]:
    """Returns the options that are set, as JSON-serializable values.

    Raises:
        ConfigError: An option is unknown or has an invalid value.
    """
    from muralinpaint.config import validate_and_call  # pydantic would slow down --help

    validated = validate_and_call(ReportOptions, options or {}, "report")
    return {
        name: value.isoformat() if isinstance(value, datetime.date) else value
        for name, value in validated.items()
        if value is not None
    }
