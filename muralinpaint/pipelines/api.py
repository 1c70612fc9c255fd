"""`load` and `restore`. Neither imports torch until the inputs have been validated."""

import inspect
import os
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Unpack, get_type_hints

from muralinpaint.errors import ConfigError, InputError
from muralinpaint.io.pictures import ImageSource
from muralinpaint.options import DEFAULT_MODEL, GUIDE_OPTIONS, Options
from muralinpaint.restoration.request import Request, read_request
from muralinpaint.restoration.results.result import Result
from muralinpaint.zoo.entries import ModelEntry, get_model_entry, list_models
from muralinpaint.zoo.hub import HubOptions
from muralinpaint.zoo.lookup import identify_model
from muralinpaint.zoo.manifest import MANIFEST_FILENAME

if TYPE_CHECKING:
    import torch

    from muralinpaint.pipelines.base import Pipeline

type Model = str | os.PathLike[str] | Pipeline

DIFFUSERS_OPTION_NAMES = {
    "num_inference_steps": "steps",
    "guidance_scale": "guidance",
    "num_images_per_prompt": "samples",
    "generator": "seed",
    "mask_image": "mask",
}
"""Arguments that only a pipeline takes, with the option that each corresponds to."""


def load(
    model: str | os.PathLike[str] = DEFAULT_MODEL,
    *,
    dtype: torch.dtype | None = None,
    torch_dtype: torch.dtype | None = None,
    **hub: Unpack[HubOptions],
) -> Pipeline:
    """Loads a pipeline of any class, as diffusers' `DiffusionPipeline.from_pretrained` does.

    Args:
        model: A zoo name, a model directory or a Hub id.
        dtype: The compute dtype, as for `Pipeline.to`.
        torch_dtype: Another name for `dtype`.
        **hub: `revision`, `token`, `cache_dir` and `local_files_only`, as in huggingface_hub.

    Raises:
        ConfigError: The name, an option or the stored configuration is invalid.
        ModelError: The model's files are missing or corrupt.
    """
    identify_model(model)
    from muralinpaint.pipelines.base import Pipeline

    return Pipeline.from_pretrained(model, dtype=dtype, torch_dtype=torch_dtype, **hub)


def resolve_pipeline(model: Model) -> Pipeline:
    """Returns `model` if it is a pipeline, and otherwise loads it."""
    if isinstance(model, str | os.PathLike):
        return load(model)
    if not hasattr(model, "run_request"):
        hint = ": pass it through `wrap`" if callable(model) else ""
        raise InputError(
            "The model must be a name, a directory or a pipeline, "
            f"not {type(model).__name__}{hint}."
        )
    return model


def _load_private_pipeline(model: str | os.PathLike[str]) -> Pipeline:
    """Loads a stored model that no caller will see, so its unused encoders need not be built."""
    from muralinpaint.nn.deferred import defer_construction

    with defer_construction():
        return load(model)


@lru_cache(maxsize=8)
def _load_cached_pipeline(name: str, entry: ModelEntry, mtime_ns: int, device: str) -> Pipeline:
    """The other arguments only form the cache key: a changed model or device loads a new copy."""
    return _load_private_pipeline(name) if isinstance(entry.source, Path) else load(name)


def run_request(request: Request, model: Model) -> Result:
    """Restores inputs that have been read and validated."""
    if isinstance(model, str) and model in list_models():
        entry = get_model_entry(model)
        files = entry.source.glob(MANIFEST_FILENAME) if isinstance(entry.source, Path) else ()
        mtime_ns = sum(file.stat().st_mtime_ns for file in files)
        model = _load_cached_pipeline(model, entry, mtime_ns, str(request.options.get("device")))
    elif isinstance(model, str | os.PathLike) and Path(model, MANIFEST_FILENAME).is_file():
        model = _load_private_pipeline(model)
    return resolve_pipeline(model).run_request(request)


def _add_options_to_signature[Function: Callable[..., Result]](function: Function) -> Function:
    """Shows the main keys of `Options` to `help`. Type checkers see them all through `Unpack`."""
    signature, hints = inspect.signature(function), get_type_hints(Options)
    *parameters, var_keyword = signature.parameters.values()
    parameters += [
        inspect.Parameter(
            name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=hints[name]
        )
        for name in ("seed", "steps", "samples", "device", *GUIDE_OPTIONS)
    ]
    vars(function)["__signature__"] = signature.replace(parameters=[*parameters, var_keyword])
    return function


@_add_options_to_signature
def restore(
    image: ImageSource,
    mask: ImageSource | None = None,
    model: Model = DEFAULT_MODEL,
    **options: Unpack[Options],
) -> Result:
    """Inpaints the masked pixels of an image.

    Pixels outside the mask and `faded` are returned bit-exact. Masked pixels never reach the model.

    Args:
        image: A path, PIL image, array or tensor: grayscale or color; 8-bit, 16-bit or float.
        mask: The same types, or an annotation file. White, True or opaque marks damage.
        model: A zoo name, a model directory, a Hub id or a pipeline.
        seed: The same seed gives the same result. Default: 0.
        steps: The number of denoising steps. Default: the model's own.
        samples: The number of candidates, 1 to 64. Several also give `Result.uncertainty`.
        device: "cpu", "cuda", "cuda:1" or "mps". Default: the fastest.
        lines: A line drawing of the missing content, dark on light.
        style: A similar image, from which texture is copied.
        reference: Another image of the same mural, or a directory to search for one.
        colors: Color hints on a transparent layer.
        prompt: A description of the missing content, such as "red ochre".
        faded: A mask of faded or stained paint, to retone. With it, `mask` is optional.
        **options: The other keys of `muralinpaint.options.Options`.

    Returns:
        The result, whose `image` has the input's shape and dtype.

    Raises:
        InputError: An input is invalid, or the model does not support an option or a guide.
        ConfigError: The model or an option is unknown, or a value is out of range.
        ModelError: The model is untrained, or its output is not finite.
    """
    for name in DIFFUSERS_OPTION_NAMES.keys() & options.keys():
        raise ConfigError(
            f"Unknown restore option {name!r} (did you mean {DIFFUSERS_OPTION_NAMES[name]!r}?): "
            "only a pipeline, from `load`, takes diffusers' names."
        )
    return run_request(read_request(image, mask, options), model)
