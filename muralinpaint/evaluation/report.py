"""The scores of an evaluation, as tables and files."""

import json
import math
import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from muralinpaint.errors import make_unknown_name_error
from muralinpaint.evaluation.statistics import compute_mean_and_ci
from muralinpaint.io.files import check_directory_writable, check_not_input, to_path
from muralinpaint.io.tables import escape_markdown, format_csv, format_markdown_table
from muralinpaint.io.transaction import OutputTransaction
from muralinpaint.version import __version__

FORMAT = 1
_FILE_ENDINGS = (".json", ".png", "-cases.csv", "-summary.csv")
Grouping = Literal["band", "kind"] | None

COLUMNS = {
    "hole_psnr": ("hole PSNR", ".2f"),
    "psnr": ("PSNR", ".2f"),
    "hole_ssim": ("hole SSIM", ".4f"),
    "ssim": ("SSIM", ".4f"),
    "hole_lpips": ("hole LPIPS", ".4f"),
    "lpips": ("LPIPS", ".4f"),
    "hole_gram": ("hole Gram", ".3g"),
    "gram": ("Gram", ".3g"),
    "periodic": ("periodic fraction", ".2f"),
    "detail": ("detail ratio", ".2f"),
}
"""Each score's heading and number format."""


def _format_score(value: float | None, format_spec: str) -> str:
    return "-" if value is None else format(value, format_spec)


@dataclass(frozen=True)
class Evaluation:
    """Every method on every case, under one protocol. Differences are from the first method."""

    protocol: str
    guides: tuple[str, ...]
    rows: list[dict[str, Any]] = field(repr=False)
    """One for each method and case. An undefined score is NaN."""
    settings: dict[str, Any] = field(default_factory=dict)
    _input_paths: tuple[Path, ...] = field(default=(), repr=False, compare=False)

    @property
    def methods(self) -> list[str]:
        """The methods' labels, with the baseline first."""
        return list(dict.fromkeys(row["method"] for row in self.rows))

    @property
    def scores(self) -> list[str]:
        """The names of the computed scores."""
        return [name for name in COLUMNS if name in self.rows[0]]

    @property
    def title(self) -> str:
        """The protocol, and the numbers of cases and images."""
        cases, paintings = ({row[key] for row in self.rows} for key in ("case", "painting"))
        guides = f" ({', '.join(self.guides)})" if self.guides else ""
        damage = ", with simulated damage" if self.settings.get("simulated") else ""
        return f"{self.protocol}{guides}: {len(cases)} cases of {len(paintings)} images{damage}"

    def summary(self, by: Grouping = None) -> list[dict[str, Any]]:
        """Computes each method's mean scores.

        Args:
            by: "band" or "kind" to group the cases by damaged fraction or by type of damage.

        Returns:
            A dict for each group and method. Beside each score are SCORE_difference, its mean
            paired difference from the baseline, and SCORE_margin, half its 95% confidence interval.

        Raises:
            ConfigError: `by` is invalid.
        """
        if by not in ("band", "kind", None):
            raise make_unknown_name_error("grouping", str(by), ("band", "kind"))
        groups: dict[tuple[str, str], list[dict[str, Any]]] = defaultdict(list)
        for row in sorted(self.rows, key=lambda row: row[by] if by else ""):
            groups[row[by] if by else "all", row["method"]].append(row)
        records, baseline = [], self.methods[0]
        for (group, method), rows in groups.items():
            line = {"protocol": self.protocol, "by": by or "all", "group": group, "method": method}
            line |= {"cases": len(rows)}  # type: ignore[dict-item]
            pairs = list(zip(rows, groups[group, baseline], strict=True))
            paintings, statistics = [row["painting"] for row in rows], dict[str, float | None]()
            for name in self.scores:
                statistics[name] = compute_mean_and_ci([row[name] for row in rows], paintings)[0]
                statistics[f"{name}_difference"], statistics[f"{name}_margin"] = (
                    compute_mean_and_ci(
                        [row[name] - baseline_row[name] for row, baseline_row in pairs], paintings
                    )
                )
            times = sorted(row["ms"] for row in rows if row["ms"] is not None)
            statistics["ms"] = times[len(times) // 2] if times else None
            statistics["changed_intact"] = sum(row["changed_intact"] > 0 for row in rows)
            records.append({**line, **statistics})
        return records

    def table(self, by: Grouping = None) -> str:
        """Returns `summary(by)` as Markdown tables: the means, then the paired differences."""
        records, header = self.summary(by), [*filter(None, [by]), "method"]
        header += [COLUMNS[name][0] for name in self.scores]
        means, differences = [], []
        for line in records:
            labels = [line["group"], line["method"]][by is None :]
            scores = [_format_score(line[name], COLUMNS[name][1]) for name in self.scores]
            means.append([*labels, *scores, _format_score(line["ms"], ".0f")])
            if line["method"] != self.methods[0]:
                differences.append(
                    labels + [self.format_difference(line, name) for name in self.scores]
                )
        paragraphs = [self.title, format_markdown_table([*header, "ms"], means)]
        if differences:
            paragraphs.append(
                f"Differences from {escape_markdown(self.methods[0])}, with 95% intervals:"
            )
            paragraphs.append(format_markdown_table(header, differences))
        paragraphs += [
            f"{escape_markdown(line['method'])} changed intact pixels in {line['changed_intact']} "
            "cases. They were restored before scoring."
            for line in self.summary()
            if line["changed_intact"]
        ]
        return "\n\n".join(paragraphs)

    @staticmethod
    def format_difference(line: dict[str, Any], score: str) -> str:
        """Formats the paired difference of `score` in a `summary` entry, with its interval."""
        format_spec, margin = COLUMNS[score][1], line[f"{score}_margin"]
        interval = "" if margin is None else f" +/- {margin:{format_spec}}"
        return _format_score(line[f"{score}_difference"], f"+{format_spec}") + interval

    def __str__(self) -> str:
        return self.table()

    def _repr_markdown_(self) -> str:
        return str(self)

    def _render_files(self) -> dict[str, bytes]:
        """Returns the contents of each file of the report, by the ending of its name."""
        from muralinpaint.evaluation.plots import plot_evaluation  # matplotlib is slow to import

        rows = [
            {k: None if isinstance(v, float) and math.isnan(v) else v for k, v in row.items()}
            for row in self.rows
        ]
        summary = [*self.summary(), *self.summary("band"), *self.summary("kind")]
        data = {
            "format": FORMAT,
            "muralinpaint": __version__,
            "protocol": self.protocol,
            "guides": self.guides,
            "rows": rows,
            "settings": self.settings,
            "summary": summary,
        }
        return {
            ".json": json.dumps(data, indent=1, default=str).encode(),
            ".png": plot_evaluation(self.title, self.scores, summary),
            "-cases.csv": format_csv(rows).encode("utf-8-sig", "backslashreplace"),
            "-summary.csv": format_csv(summary).encode("utf-8-sig", "backslashreplace"),
        }

    def save(self, folder: str | os.PathLike[str]) -> Path:
        """Writes PROTOCOL.json, .png, -cases.csv and -summary.csv, or changes no file.

        Args:
            folder: The output directory, which is created if needed.

        Returns:
            The JSON file's path.

        Raises:
            OutputError: A destination is an input or may not be replaced, or writing failed.
        """
        return write_evaluation(self, to_path(folder), {})


def _make_transaction(stem: Path) -> OutputTransaction:
    # A report of 0.1.0 has no checksums, and is recognized by having every file.
    is_report = all(Path(f"{stem}{ending}").exists() for ending in _FILE_ENDINGS)
    return OutputTransaction(Path(f"{stem}.json"), backup_unknown=is_report)


def is_evaluation_plot(path: Path) -> bool:
    """Returns whether `path` is the unmodified plot of a saved evaluation, and so not data."""
    return OutputTransaction(path.with_suffix(".json")).is_unmodified(path)


def check_report_destination(stem: Path, extra_endings: Sequence[str] = ()) -> None:
    """Raises `OutputError` before an evaluation if files named `stem` plus an ending would fail."""
    check_directory_writable(stem.parent)
    paths = [Path(f"{stem}{ending}") for ending in (*_FILE_ENDINGS, *extra_endings)]
    _make_transaction(stem).check_destinations(paths)


def write_evaluation(
    evaluation: Evaluation, directory: Path, extra_files: Mapping[str, bytes]
) -> Path:
    """Does `Evaluation.save`, with `extra_files` by name ending. Returns the JSON file's path."""
    stem = directory / "-".join([evaluation.protocol, *evaluation.guides])
    with _make_transaction(stem).begin() as transaction:
        for ending, contents in {**evaluation._render_files(), **extra_files}.items():
            path = Path(f"{stem}{ending}")
            check_not_input(path, evaluation._input_paths)
            transaction.stage(path).write_bytes(contents)
    return transaction.primary_path
