"""The function `trial`: ranks models on one damaged image, which has no ground truth."""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from muralinpaint.errors import InputError
from muralinpaint.evaluation.api import build_methods, run_cases
from muralinpaint.evaluation.cases import Case
from muralinpaint.evaluation.example_grid import highlight_mask, render_example_grid
from muralinpaint.evaluation.mask_transfer import compute_hole_depth, transfer_masks
from muralinpaint.evaluation.methods import MethodSpecs, assign_labels, resolve_method
from muralinpaint.evaluation.report import Evaluation, write_evaluation
from muralinpaint.evaluation.scorer import Scorer
from muralinpaint.io.colour import to_erased_rgb8
from muralinpaint.io.files import to_path
from muralinpaint.io.pictures import ImageSource
from muralinpaint.io.rasters import to_array
from muralinpaint.io.tables import escape_markdown, format_markdown_table
from muralinpaint.options import MaskOptions
from muralinpaint.pipelines.base import Pipeline
from muralinpaint.restoration.request import read_request

EXAMPLES_SUFFIX = "-examples.png"
_DEFAULT_MODELS = ("dcadif-small", "fedr-small", "biharmonic")
_EXAMPLE_COUNT, _MAX_CASES = 6, 1000


@dataclass(frozen=True)
class Trial:
    """Models ranked by hole PSNR on pieces of the image's mask, moved onto intact pixels."""

    evaluation: Evaluation
    """All the scores, with the best model as the baseline."""
    deepest_loss: float
    """The largest distance in pixels from real damage to an intact pixel."""
    deepest_tried: float
    """The same distance for the moved masks."""
    examples: list[dict[str, np.ndarray]] = field(repr=False)

    @property
    def ranking(self) -> list[str]:
        """The models' labels, best first."""
        return self.evaluation.methods

    def __str__(self) -> str:
        scores, rows = self.evaluation, list[list[str]]()
        for record in scores.summary():
            psnr = np.array(
                [row["hole_psnr"] for row in scores.rows if row["method"] == record["method"]]
            )
            median, percentile_90 = np.quantile(255 * 10 ** (-psnr / 20), (0.5, 0.9))
            difference = scores.format_difference(record, "hole_psnr") if rows else ""
            rows.append(
                [
                    record["method"],
                    f"{record['hole_psnr']:.2f}",
                    difference,
                    f"{median:.1f}",
                    f"{percentile_90:.1f}",
                ]
            )
        header = ["model", "hole PSNR", "from the best, 95%", "median error", "90th percentile"]
        paragraphs = [
            f"{escape_markdown(self.ranking[0])} did best on {record['cases']} pieces of the mask, "
            "moved onto intact paint. Errors are RMS, in 8-bit units.",
            format_markdown_table(header, rows),
        ]
        if self.deepest_loss > 1.5 * self.deepest_tried:
            paragraphs.append(
                f"The mask has a hole {self.deepest_loss:.0f} px deep, and the deepest tried was "
                f"{self.deepest_tried:.0f} px: expect larger errors there."
            )
        return "\n\n".join(paragraphs)

    def _repr_markdown_(self) -> str:
        return str(self)

    def save(self, folder: str | os.PathLike[str]) -> Path:
        """Writes the evaluation's files and a grid of examples, or changes no file.

        Args:
            folder: The output directory, which is created if needed.

        Returns:
            The grid's path.

        Raises:
            OutputError: A destination is an input or may not be replaced, or writing failed.
        """
        grid = {EXAMPLES_SUFFIX: render_example_grid(self.examples)}
        json_path = write_evaluation(self.evaluation, to_path(folder), grid)
        return json_path.with_name(json_path.stem + EXAMPLES_SUFFIX)


def trial(
    image: ImageSource,
    mask: ImageSource,
    models: MethodSpecs = _DEFAULT_MODELS,
    *,
    cases: int = 24,
    metrics: Sequence[str] = ("psnr", "ssim"),
    seed: int = 0,
    progress: bool | None = None,
    **options: Any,
) -> Trial:
    """Moves pieces of the mask onto intact pixels, restores them unguided, and ranks the models.

    Args:
        image: The damaged image, as `restore` takes it. Masked pixels are never used.
        mask: Its damage, as `restore` takes it.
        models: As in `evaluate`.
        cases: The maximum number of pieces, from 1 to 1000.
        metrics: As in `evaluate`. "psnr" is always computed.
        seed: Determines the pieces, their positions and the fills.
        progress: Whether to show a progress bar. Default: on a terminal.
        **options: Options of `restore`, apart from guides.

    Returns:
        The ranking, with every score and some examples.

    Raises:
        InputError: An input or option is invalid, the mask is empty, or too few pixels are intact.
    """
    if not isinstance(cases, int) or not 1 <= cases <= _MAX_CASES:
        raise InputError(f"Invalid cases={cases!r}: expected an integer from 1 to {_MAX_CASES}.")
    mask_options = {name: options.pop(name, None) for name in MaskOptions.__annotations__}
    request = read_request(image, mask, {**mask_options, "seed": seed})
    damage = to_array(request.mask)
    rgb = to_erased_rgb8(request.image, damage)
    transfers = transfer_masks(rgb, damage, cases, seed)
    trial_cases = [
        transfer.make_case(rgb, damage, f"{index:03}") for index, transfer in enumerate(transfers)
    ]
    inpainters = {label: resolve_method(each) for label, each in assign_labels(models).items()}
    seeded = {"seed": seed} if any(isinstance(m, Pipeline) for m in inpainters.values()) else {}
    methods = build_methods(inpainters, {**options, **seeded})
    if not methods:
        raise InputError("models is empty: expected at least one model.")
    examples: dict[str, dict[str, np.ndarray]] = defaultdict(dict)

    def store_example(case: Case, label: str, result: np.ndarray) -> None:
        if case in trial_cases[:_EXAMPLE_COUNT]:
            inputs = {"mask": highlight_mask(case.truth, case.mask), "ground truth": case.truth}
            examples[case.name] |= {**inputs, label: result}

    metric_names = [metrics] if isinstance(metrics, str) else metrics
    scorer = Scorer(["psnr", *metric_names], trial_cases, options.get("device"))
    rows = run_cases(trial_cases, methods, scorer, "trial", progress, store_example)
    totals = {label: sum(r["hole_psnr"] for r in rows if r["method"] == label) for label in methods}
    rows.sort(key=lambda row: (-totals[row["method"]], row["method"]))
    return Trial(
        Evaluation("trial", (), rows, {"seed": seed, **options}, request.inputs),
        compute_hole_depth(damage),
        max(compute_hole_depth(case.mask) for case in trial_cases),
        list(examples.values()),
    )
