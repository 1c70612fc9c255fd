"""The methods that can be scored: pipelines, functions, and directories of results."""

import os
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from muralinpaint.errors import InputError
from muralinpaint.evaluation.cases import Case, index_files_by_name
from muralinpaint.io.colour import read_rgb8
from muralinpaint.models.external import to_unit_rgb
from muralinpaint.pipelines.api import Model, resolve_pipeline
from muralinpaint.pipelines.base import Pipeline

Method = Callable[[Case], tuple[np.ndarray, float | None]]
"""Maps a case to its uint8 RGB result, and the time in milliseconds."""
MethodSpec = Model | Callable[..., Any]
MethodSpecs = MethodSpec | Sequence[MethodSpec] | Mapping[str, MethodSpec]


def assign_labels(methods: Any) -> dict[str, Any]:
    """Returns one method, a sequence or a mapping as a dict with unique labels."""
    if isinstance(methods, Mapping):
        return {str(label): each for label, each in methods.items()}
    sequence = methods if isinstance(methods, list | tuple) else [methods]
    labeled: dict[str, Any] = {}
    for each in sequence:
        if isinstance(each, str | os.PathLike):
            label = os.path.basename(os.path.abspath(each))  # noqa: PTH100, PTH119
        else:
            label = getattr(each, "name", getattr(each, "__name__", type(each).__name__))
        numbered_labels = (f"{label} ({number})" for number in range(2, len(sequence) + 1))
        labeled[next(name for name in (label, *numbered_labels) if name not in labeled)] = each
    return labeled


def resolve_method(spec: MethodSpec) -> Callable[..., Any]:
    """Loads a named model. A pipeline or a function is returned unchanged."""
    return spec if callable(spec) else resolve_pipeline(spec)


@dataclass(frozen=True)
class ModelMethod:
    """Calls `inpaint` on the whole image with its hole zeroed, which hides the ground truth."""

    inpaint: Callable[..., Any]
    options: Mapping[str, Any]

    def __call__(self, case: Case) -> tuple[np.ndarray, float]:
        hole = case.hole.copy()
        damaged = case.truth * ~hole[..., None]
        start_time = time.perf_counter()
        if isinstance(self.inpaint, Pipeline):
            result = self.inpaint(damaged, hole, guides=case.guides, **self.options).image
            return result, 1000 * (time.perf_counter() - start_time)
        output = self.inpaint(damaged, hole, **case.guides)
        milliseconds = 1000 * (time.perf_counter() - start_time)
        return (255 * to_unit_rgb(output, hole.shape)).round().astype(np.uint8), milliseconds


class PrecomputedMethod:
    """Reads results from a directory, in which each is named like its case's mask."""

    def __init__(self, directory: Path, cases: Sequence[Case]) -> None:
        self.files = index_files_by_name(directory)
        if missing := [case.name for case in cases if case.name not in self.files]:
            raise InputError(
                f"{directory} lacks the results of {len(missing)} cases, first {missing[0]!r}."
            )

    def __call__(self, case: Case) -> tuple[np.ndarray, None]:
        result = read_rgb8(self.files[case.name], "result")
        if result.shape != case.truth.shape:
            actual, expected = (f"{x.shape[1]} x {x.shape[0]}" for x in (result, case.truth))
            raise InputError(f"{self.files[case.name]} is {actual} px: expected {expected}.")
        return result, None
