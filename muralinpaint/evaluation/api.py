"""The function `evaluate`: scores methods on cases with a ground truth."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from tqdm.auto import tqdm

from muralinpaint.config import validate_and_call
from muralinpaint.errors import InputError, make_unknown_name_error
from muralinpaint.evaluation.cases import (
    Case,
    add_file_guides,
    add_oracle_guides,
    find_mask_directory,
    list_dataset_guides,
    read_cases,
)
from muralinpaint.evaluation.methods import (
    Method,
    MethodSpecs,
    ModelMethod,
    PrecomputedMethod,
    assign_labels,
    resolve_method,
)
from muralinpaint.evaluation.report import Evaluation, is_evaluation_plot
from muralinpaint.evaluation.scorer import METRICS, Scorer
from muralinpaint.io.files import to_path
from muralinpaint.io.pictures import IMAGE_SUFFIXES, find_files
from muralinpaint.options import (
    DEFAULT_MODEL,
    GUIDE_OPTIONS,
    MaskOptions,
    Options,
    Polarity,
    get_tqdm_disable,
)
from muralinpaint.pipelines.base import Pipeline
from muralinpaint.registry import build
from muralinpaint.restoration.tile_stages import get_default_sampling

DirectoryPath = str | os.PathLike[str]
PROTOCOLS = ("blind", "guided", "oracle")


def run_cases(
    cases: Sequence[Case],
    methods: Mapping[str, Method],
    scorer: Scorer,
    protocol: str,
    progress: bool | None,
    on_result: Callable[[Case, str, np.ndarray], None] | None = None,
) -> list[dict[str, Any]]:
    """Returns a row for each case and method. Methods alternate, so that timings are comparable."""
    rows = []
    for case in tqdm(cases, unit="case", leave=False, disable=get_tqdm_disable(progress)):
        labels = {
            "case": case.name,
            "painting": case.painting,
            "band": case.band,
            "kind": case.kind,
        }
        for label, method in methods.items():
            result, milliseconds = method(case)
            changed_count = np.count_nonzero((result != case.truth).any(2) & ~case.hole)
            pasted = np.where(case.mask[..., None], result, case.truth)
            scores = {
                **scorer(pasted, case),
                "ms": milliseconds,
                "changed_intact": int(changed_count),
            }
            rows.append({"protocol": protocol, "method": label, **labels, **scores})
            if on_result:
                on_result(case, label, pasted)
    return rows


def build_methods(inpainters: Mapping[str, Any], options: Mapping[str, Any]) -> dict[str, Method]:
    """Returns methods that pass each of `restore`'s `options` to the pipelines that support it."""
    validated = validate_and_call(Options, options, "restore")
    given_options = {name: value for name, value in validated.items() if value is not None}
    for name in given_options.keys() & MaskOptions.__annotations__.keys():
        raise InputError(f"The option {name!r} does not apply: a case's hole is its mask.")
    for name in given_options.keys() & {*GUIDE_OPTIONS, "guides"}:
        raise InputError(f"The option {name!r} does not apply: each case needs its own guide.")
    methods: dict[str, Method] = {}
    used_names = {"device"}
    for label, each in inpainters.items():
        supported = {
            k: v
            for k, v in given_options.items()
            if isinstance(each, Pipeline) and _supports_option(each, k, v)
        }
        methods[label] = ModelMethod(each, {**supported, "progress": False})
        used_names |= supported.keys()
    for name in given_options.keys() - used_names:
        raise InputError(f"None of the models supports the option {name!r}.")
    return methods


def _supports_option(pipeline: Pipeline, option: str, value: Any) -> bool:
    pipeline.check_ready()
    if option == "precision":
        return value in pipeline.model.precisions
    if option == "compile":
        return bool(pipeline.model.networks())
    return getattr(get_default_sampling(pipeline.model), option, True) is not None


def _list_oracle_guides(pipelines: Sequence[Pipeline], case: Case) -> list[str]:
    """Returns the guides that every model was trained on, and that have an oracle."""
    trained = [set(each.guides) & set(each.model.guides) for each in pipelines]
    shared = set.intersection(*trained) if trained else set()
    return sorted(n for n in shared if build("guides", n).oracle(case.truth, case.mask) is not None)


def _find_input_paths(data: Path, masks: Path | None, guides: Sequence[str]) -> list[Path]:
    """Returns the images that the cases of a dataset can be read from."""
    image_directory = data / "truth" if (data / "truth").is_dir() else data
    directories = [
        image_directory,
        find_mask_directory(data, masks),
        *map(data.joinpath, guides),
    ]
    paths = [path for each in directories if each and each.is_dir() for path in find_files(each)]
    return [p for p in paths if p.suffix.lower() in IMAGE_SUFFIXES and not is_evaluation_plot(p)]


def evaluate(
    data: DirectoryPath | Sequence[Case],
    models: MethodSpecs | None = None,
    *,
    results: DirectoryPath | Sequence[DirectoryPath] | Mapping[str, DirectoryPath] = (),
    masks: DirectoryPath | None = None,
    damage: Polarity | None = None,
    protocol: str = "blind",
    guides: Sequence[str] = (),
    metrics: Sequence[str] = METRICS,
    progress: bool | None = None,
    **options: Any,
) -> Evaluation:
    """Scores models, and other tools' results, against a ground truth.

    Args:
        data: A directory with truth/ and masks/; a directory of images, which get simulated
            damage; or a sequence of `Case`.
        models: One model, a sequence, or a dict by label. A model is a name, a pipeline, or a
            function `(image, mask)` of uint8 (height, width, 3) and bool (height, width). The first
            is the baseline. Default, without `results`: biharmonic if blind, and the default model.
        results: Directories of precomputed results, each file named like its mask.
        masks: The mask directory, if it is not `data`/masks.
        damage: The masks' polarity.
        protocol: "blind", "guided" (by files in `data`) or "oracle" (by guides computed from the
            ground truth).
        guides: The guides to use. Default: all that the protocol provides.
        metrics: Any of "psnr", "ssim", "lpips", "gram", "periodic" and "detail".
        progress: Whether to show a progress bar. Default: on a terminal.
        **options: Options of `restore`, apart from guides and those that change the mask.

    Returns:
        The scores of each method on each case.

    Raises:
        ConfigError: A protocol, metric, model or option name is unknown.
        InputError: A file is unreadable or missing, or an argument contradicts `protocol`.
    """
    if protocol not in PROTOCOLS:
        raise make_unknown_name_error("protocol", protocol, PROTOCOLS)
    guide_names = [guides] if isinstance(guides, str) else list(guides)
    mask_directory = None if masks is None else to_path(masks)
    directory = to_path(data) if isinstance(data, str | os.PathLike) else None
    if directory is None and (masks or damage or guide_names):
        raise InputError("masks, damage and guides do not apply when data is a sequence of cases.")
    cases: list[Case] = read_cases(directory, mask_directory, damage) if directory else list(data)  # type: ignore[arg-type]
    precomputed = {
        label: PrecomputedMethod(to_path(each), cases)
        for label, each in assign_labels(results).items()
    }
    if models is None:
        baseline = ["biharmonic"] if protocol == "blind" else []
        models = [] if precomputed else [*baseline, DEFAULT_MODEL]
    inpainters = {label: resolve_method(each) for label, each in assign_labels(models).items()}
    for label in inpainters.keys() & precomputed.keys():
        raise InputError(f"{label!r} names both a model and a directory of results.")
    methods: dict[str, Method] = {**build_methods(inpainters, options), **precomputed}
    if not methods or not cases:
        raise InputError("There is nothing to score: give at least one case and one model.")

    pipelines = [each for each in inpainters.values() if isinstance(each, Pipeline)]
    if directory and protocol == "guided":
        guide_names = guide_names or list_dataset_guides(directory)
        cases = add_file_guides(cases, directory, guide_names)
    elif directory and protocol == "oracle":
        guide_names = guide_names or _list_oracle_guides(pipelines, cases[0])
        cases = add_oracle_guides(cases, guide_names)
    guide_names = sorted(set(guide_names).union(*(case.guides for case in cases)))
    if protocol == "blind" and guide_names:
        raise InputError("The blind protocol takes no guides: choose 'guided' or 'oracle'.")
    if protocol != "blind" and not guide_names:
        raise InputError(
            f"The {protocol} protocol has no guide that every model supports: name one in guides."
        )
    for pipeline in pipelines:
        pipeline.check_ready(*guide_names)

    scorer = Scorer(
        [metrics] if isinstance(metrics, str) else metrics, cases, options.get("device")
    )
    settings = {name: value for name, value in options.items() if value is not None}
    if directory and not find_mask_directory(directory, mask_directory):
        settings["simulated"] = True
    rows = run_cases(cases, methods, scorer, protocol, progress)
    input_paths = [path for each in precomputed.values() for path in each.files.values()]
    input_paths += _find_input_paths(directory, mask_directory, guide_names) if directory else []
    return Evaluation(
        protocol, tuple(guide_names), rows, settings, tuple(map(Path.absolute, input_paths))
    )
