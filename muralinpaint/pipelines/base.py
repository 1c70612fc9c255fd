"""`Pipeline`: a model with its manifest, which can be called, saved and loaded."""

import copy
import os
import tempfile
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, ClassVar, Self, Unpack, cast, overload

import torch
from torch import nn

from muralinpaint.config import get_parameters, validate_and_call, validate_options
from muralinpaint.diffusion.sampling import check_scheduler
from muralinpaint.diffusion.schedule import NoiseSchedule
from muralinpaint.diffusion.schedulers import (
    BUILT_IN_SCHEDULERS,
    make_scheduler,
    serialize_scheduler,
)
from muralinpaint.errors import (
    ConfigError,
    InputError,
    ModelError,
    OutputError,
    make_unknown_name_error,
)
from muralinpaint.io.files import to_path
from muralinpaint.io.pictures import ImageSource
from muralinpaint.models.base import Inpainter
from muralinpaint.models.diffusion import DiffusionInpainter
from muralinpaint.nn.pretrained import use_hub_options
from muralinpaint.options import UNTRAINED_GUIDES, Options, RuntimeOptions
from muralinpaint.pipelines.diffusers_compat import (
    BatchResult,
    CallbackOnStepEnd,
    call_pipeline,
    merge_alias,
    reject_unsupported_arguments,
)
from muralinpaint.pipelines.serialization import (
    check_same_architecture,
    is_json_serializable,
    iter_modules,
    serialize_config,
)
from muralinpaint.registry import (
    Spec,
    build,
    list_components,
    resolve_component,
    track_plugins,
    wrap_plugin_errors,
)
from muralinpaint.restoration.engine import run_restoration
from muralinpaint.restoration.record_builder import ModelInfo
from muralinpaint.restoration.request import Request
from muralinpaint.restoration.results.result import Result
from muralinpaint.runtime.global_state import use_cpu_default_device
from muralinpaint.runtime.hardware import choose_device
from muralinpaint.runtime.policy import FLOAT_DTYPES, Runtime, choose_runtime
from muralinpaint.runtime.random_state import isolate_construction
from muralinpaint.zoo.cards import generate_card, read_card
from muralinpaint.zoo.digests import compute_code_digest, compute_module_digest
from muralinpaint.zoo.entries import ModelEntry, collect_model_entries
from muralinpaint.zoo.hub import HubOptions, upload_model
from muralinpaint.zoo.lookup import identify_model, locate_model
from muralinpaint.zoo.manifest import WEIGHTS_FILENAME, Manifest, read_manifest
from muralinpaint.zoo.weights import load_weights, read_tensors, write_model

if TYPE_CHECKING:
    from muralinpaint.conditioners.base import Conditioner

_DEFAULT_SCHEDULER_STEPS = 4
_is_loading = ContextVar("is_loading", default=False)
"""Defers building, so that a large untrained model is rejected before it is allocated."""
_SCHEDULER_CHECK_STEPS = 50


def _find_local_paths(config: Any) -> list[str]:
    if isinstance(config, str):
        return [config] if to_path(config).is_absolute() or config.startswith(".") else []
    items = config.values() if isinstance(config, Mapping) else config
    is_nested = isinstance(config, Mapping | list | tuple)
    return [path for item in items for path in _find_local_paths(item)] if is_nested else []


def _make_component_property(name: str, description: str) -> property:
    """Returns a read-only property, since assigning to a plain attribute would have no effect."""

    def get_component(pipeline: Pipeline) -> Any:
        components = pipeline.model.get_components()
        if name not in components:
            raise AttributeError(f"The model {pipeline.name!r} exposes no {name!r} component.")
        return components[name]

    def reject_assignment(pipeline: Pipeline, value: object) -> None:
        raise AttributeError(
            f"`{name}` cannot be replaced: construct a new pipeline, or modify it in place."
        )

    return property(get_component, reject_assignment, doc=description)


class Pipeline:
    """A model with its configuration. `from_pretrained` returns a trained one.

    A subclass sets `kind` to its registered name, and implements `architecture`.

    Args:
        **config: The arguments of the model's constructor. A component is a name, a dict with
            `name` and its options, or an instance. The weights of the others are random.

    Raises:
        ConfigError: An argument is unknown or invalid.
    """

    kind: ClassVar[str]
    learns = True
    """Whether the model must be trained before it can restore."""
    innate_guides: tuple[str, ...] = ()
    """The guides that the model can use without training."""
    _scheduler: Any = None
    _precision: str | None = None
    _instance_config: Mapping[str, Any] | None = None
    """The constructor's arguments, if they include instances, which the manifest has as specs."""

    unet = _make_component_property("unet", "The denoising network. It cannot be replaced.")
    vae = _make_component_property("vae", "The full-size FEDR's autoencoder.")
    controlnet = _make_component_property("controlnet", "The full-size FEDR's ControlNet.")
    text_encoder = _make_component_property("text_encoder", "")

    def __init__(self, **config: Any) -> None:
        self.manifest = Manifest(self.kind)
        self.name = self.kind
        self.origin: Path | None = None
        """The directory that it was loaded from, if the caller passed one."""
        self.device: torch.device | None = None
        """The device that `to` selected. With None, each call uses the fastest."""
        self.hub_options: dict[str, Any] = {}
        self.adaptation: dict[str, Any] | None = None
        """From `adapt`: whether held-out pixels `improved`, the `gain` in dB, and its `margin`."""
        self.card: str | None = None
        """The model card to save and push. With None, one is generated from the manifest."""
        self._set_config(config)
        if config and not _is_loading.get():
            self._check_config(config)

    def _set_config(self, config: dict[str, Any]) -> None:
        self._instance_config = None if is_json_serializable(config) else config
        specs = serialize_config(config) if self._instance_config else config
        self.manifest = replace(self.manifest, config=specs)

    def _check_config(self, config: Mapping[str, Any]) -> None:
        self.model = self.build_model()

    def __repr__(self) -> str:
        summary = {"name": self.name, "trained": self.trained, **self.get_default_options()}
        summary |= {"device": str(self.device)} if self.device else {}
        config = {"config": self.manifest.config}
        lines = [f"  {key}={value!r}," for key, value in (summary | config).items()]
        return "\n".join([f"{type(self).__name__}(", *lines, ")"])

    def architecture(self) -> Callable[..., Inpainter]:
        """Imports and returns the model's class."""
        raise NotImplementedError

    @cached_property
    def model(self) -> Inpainter:
        """The `nn.Module` that holds all the weights. It is built on first use at the latest."""
        return self.build_model()

    def _construct_model(
        self, config: Mapping[str, Any], seed: int = 0
    ) -> tuple[Inpainter, dict[str, str | None]]:
        """Returns a new model, and the plugins that it resolved."""
        with (
            isolate_construction(seed),
            use_hub_options(self.hub_options),
            track_plugins() as plugins,
        ):
            model = validate_and_call(self.architecture(), config, self.kind).float()
            for module in model.modules():
                if isinstance(module, nn.Conv2d):
                    module.weight.data = module.weight.data.contiguous(
                        memory_format=torch.channels_last
                    )
            resolve_component("pipelines", self.kind)
            for guide in model.guides:
                resolve_component("guides", guide)
        return model.eval(), plugins

    def build_model(self, seed: int = 0) -> Inpainter:
        """Returns a model with random weights, and lists its plugins in the manifest."""
        model, plugins = self._construct_model(self._instance_config or self.manifest.config, seed)
        self.manifest = replace(self.manifest, plugins=plugins)
        return model

    @property
    def config(self) -> Mapping[str, Any]:
        """The constructor's arguments with their defaults, as read-only JSON-like data."""
        parameters = get_parameters(self.architecture()).items()
        defaults = {
            name: each.default for name, each in parameters if each.default is not each.empty
        }
        return MappingProxyType(serialize_config(defaults | self.manifest.config))

    @property
    def components(self) -> dict[str, Any]:
        """The model's modules and its scheduler, by name."""
        scheduler = {"scheduler": self.scheduler} if self._get_schedule() else {}
        return {**self.model.get_components(), **scheduler}

    def _get_schedule(self) -> NoiseSchedule | None:
        return self.model.schedule if isinstance(self.model, DiffusionInpainter) else None

    @property
    def scheduler(self) -> Any:
        """The diffusers scheduler, or None for a model with no sampling loop. Assignable."""
        if self._scheduler is None and (schedule := self._get_schedule()):
            self._scheduler = make_scheduler(self.model.defaults.scheduler or "ddim", schedule)
        return self._scheduler

    @scheduler.setter
    def scheduler(self, scheduler: Any) -> None:
        schedule = self.require_schedule("a scheduler")
        spec = serialize_scheduler(scheduler, schedule)
        if spec not in tuple(BUILT_IN_SCHEDULERS):
            check_scheduler(spec, schedule, min(_SCHEDULER_CHECK_STEPS, schedule.timesteps))
        self._scheduler = scheduler

    def require_schedule(self, feature: str) -> NoiseSchedule:
        """Returns the model's noise schedule, or raises `InputError` that names `feature`."""
        if (schedule := self._get_schedule()) is None:
            raise InputError(
                f"The model {self.name!r} does not support {feature}: it does not use the "
                "library's sampling loop."
            )
        return schedule

    @property
    def dtype(self) -> torch.dtype | None:
        """The compute dtype that `to` selected. With None, each call uses the device's fastest."""
        return FLOAT_DTYPES.get(self._precision or "")

    def get_default_options(self) -> dict[str, Any]:
        """Returns the options that `to` and `scheduler` have set, which a call can override."""
        options: dict[str, Any] = {"precision": self._precision} if self._precision else {}
        if self._scheduler is not None:
            spec = serialize_scheduler(self._scheduler, self.require_schedule("a scheduler"))
            if spec != self.model.defaults.scheduler:
                options["scheduler"] = spec
                if self.model.defaults.steps == 1:  # a scheduler acts between steps
                    options["steps"] = _DEFAULT_SCHEDULER_STEPS
        return options

    @property
    def trained(self) -> bool:
        """Whether it has been trained, or needs no training."""
        return bool(self.manifest.runs) or not self.learns

    def _has_smooth_estimate(self) -> bool:
        return self.model.smooth_estimate

    def _get_trained_guides(self) -> set[str]:
        return set(self.innate_guides).union(*(run.get("guides", ()) for run in self.manifest.runs))

    @property
    def guides(self) -> tuple[str, ...]:
        """The guides that it can use: those it was trained on, and those that need no training."""
        trained = self._get_trained_guides().intersection(self.model.guides)
        return tuple(sorted(trained | set(UNTRAINED_GUIDES * self._has_smooth_estimate())))

    @staticmethod
    def _load_directory(directory: Path, name: str, hub: HubOptions) -> Pipeline:
        manifest = read_manifest(directory)
        manifest.check_plugins(name)
        with _is_loading.set(True):
            pipeline: Pipeline = resolve_component("pipelines", manifest.pipeline)(
                **manifest.config
            )
        pipeline.manifest, pipeline.card = manifest, read_card(directory)
        pipeline.hub_options = {key: value for key, value in hub.items() if key != "revision"}
        if manifest.runs or (directory / WEIGHTS_FILENAME).exists():
            load_weights(pipeline.model, read_tensors(directory / WEIGHTS_FILENAME))
        return pipeline

    @classmethod
    def from_pretrained(
        cls,
        model: str | os.PathLike[str],
        *,
        dtype: torch.dtype | None = None,
        torch_dtype: torch.dtype | None = None,
        **hub: Unpack[HubOptions],
    ) -> Self:
        """Loads a pipeline.

        Args:
            model: A zoo name, a model directory or a Hub id.
            dtype: The compute dtype, as for `to`.
            torch_dtype: Another name for `dtype`.
            **hub: `revision`, `token`, `cache_dir` and `local_files_only`, as in huggingface_hub.

        Raises:
            ConfigError: The name, an option or the stored configuration is invalid.
            ModelError: The files are missing or corrupt, or are for another pipeline class.
        """
        arguments = {"dtype": dtype}
        merge_alias(arguments, "dtype", "torch_dtype", torch_dtype)
        hub_options = validate_and_call(HubOptions, hub, "load", ("dtype", "torch_dtype"))
        name, entry = locate_model(model, hub_options)
        if callable(entry.source):
            with wrap_plugin_errors("models", name):
                pipeline = entry.source()
        else:
            pipeline = cls._load_directory(Path(entry.source), name, hub)
        if not isinstance(pipeline, Pipeline):
            raise ModelError(f"The model {name!r} is not a pipeline: pass it through `wrap`.")
        if not isinstance(pipeline, cls):
            raise ModelError(f"{model} is a {pipeline.kind} model, expected a {cls.__name__}.")
        loaded = copy.copy(pipeline)  # a plugin may return a shared instance
        loaded.name = name
        is_directory = identify_model(model)[1].source == to_path(model)
        loaded.origin = to_path(model).resolve() if is_directory else None
        return loaded.to(dtype=arguments["dtype"])

    def get_instance_weights(self) -> dict[str, torch.Tensor]:
        """Returns the state dict's entries for the modules that were passed as instances."""
        if not (instances := set(iter_modules(self._instance_config))):
            return {}
        modules = self.model.named_modules()
        prefixes = tuple(f"{name}." for name, module in modules if module in instances)
        return {k: v for k, v in self.model.state_dict().items() if k.startswith(prefixes)}

    def _serialize_instances(self) -> None:
        """Updates the manifest's specs, and checks that they rebuild the same model."""
        if self._instance_config:
            config = serialize_config(self._instance_config, strict=True)
            rebuilt, plugins = self._construct_model(config)
            check_same_architecture(self.model, rebuilt)
            self.manifest = replace(self.manifest, config=config, plugins=plugins)

    def save_pretrained(self, folder: str | os.PathLike[str]) -> None:
        """Writes a model directory, from which `from_pretrained` loads bit-exact weights.

        Args:
            folder: The directory to write. An assigned scheduler or dtype is not stored in it.

        Raises:
            ConfigError: A component instance is of an unregistered class, or would not reload.
            OutputError: The directory is not writable.
        """
        model = self.model
        self._serialize_instances()
        card = self.card or generate_card(self.manifest, self.guides)
        write_model(to_path(folder), self.manifest, model, card=card)

    def push_to_hub(
        self,
        repo_id: str,
        *,
        private: bool | None = None,
        revision: str | None = None,
        token: str | bool | None = None,
        commit_message: str = "Upload a muralinpaint model",
    ) -> ModelEntry:
        """Uploads the model to the Hugging Face Hub.

        Args:
            repo_id: The repository, which is created if it does not exist.
            private: Its visibility. A new repository is private unless this is False.
            revision: The branch to commit to.
            token: A Hub token, as in huggingface_hub.
            commit_message: The commit's summary.

        Returns:
            An entry that is pinned to the new commit.

        Raises:
            ModelError: The model is untrained.
            OutputError: The configuration holds a local path, or the upload fails.
        """
        if not self.trained:
            raise ModelError(f"The model {self.name!r} is untrained, so it is not pushed.")
        for path in _find_local_paths(self.manifest.config):
            raise OutputError(f"The model needs {path}, which others lack: replace it by a Hub id.")
        with tempfile.TemporaryDirectory() as directory:
            self.save_pretrained(directory)
            for key in (key for key, package in self.manifest.plugins.items() if not package):
                warnings.warn(
                    f"No package provides {key}, so others cannot load this model.", stacklevel=2
                )
            full_id, commit = upload_model(
                Path(directory), repo_id, private, revision, token, commit_message
            )
        return ModelEntry(
            full_id,
            guides=self.guides,
            parameters=sum(weight.numel() for weight in self.model.parameters()),
            licence=self.manifest.licence,
            origin=f"{full_id}, on the Hub",
            revision=commit,
        )

    def with_conditioner(self, conditioner: Spec | Conditioner) -> Self:
        """Returns a copy with one more conditioner, which has no effect until it is trained.

        Args:
            conditioner: A name, a dict with `name` and its options, or an instance.

        Raises:
            ConfigError: The model takes no conditioners, or `conditioner` is invalid.
        """
        specs = getattr(self.model, "conditioner_specs", None)
        if specs is None:
            raise ConfigError(
                f"The model {self.name!r} takes no conditioners; DCADif and the compact FEDR do."
            )
        config = {**(self._instance_config or self.manifest.config), "conditioners": [*specs]}
        config = copy.deepcopy(config)  # so that the two models share no module
        config["conditioners"].append(conditioner)
        extended = copy.copy(self)
        extended.card = None
        extended._set_config(config)
        extended.model = extended.build_model()
        load_weights(extended.model, self.model.state_dict(), allow_new=True)
        return extended

    def to(
        self,
        device: str | torch.device | torch.dtype | None = None,
        dtype: torch.dtype | None = None,
    ) -> Self:
        """Sets the device and the compute dtype of later calls, and returns this pipeline.

        Args:
            device: The device, or a dtype in its place. The weights move at the next call.
            dtype: float32, bfloat16 or float16. It is applied by autocast: weights stay float32.

        Raises:
            InputError: The device is unavailable, or the model does not support the dtype.
        """
        if isinstance(device, torch.dtype):
            if dtype is not None:
                raise InputError(f"`to` got two dtypes, {device} and {dtype}: expected one.")
            device, dtype = None, device
        selected_device = self.device if device is None else choose_device(device)
        if dtype is not None:
            # A model that is not built yet is checked at its first call, to avoid a download.
            precisions = vars(self).get("model", Inpainter).precisions
            supported = {FLOAT_DTYPES[name]: name for name in precisions if name in FLOAT_DTYPES}
            if dtype not in supported:
                raise InputError(
                    f"The model {self.name!r} does not support the dtype {dtype!r}: expected "
                    f"{' or '.join(map(str, supported))}."
                )
            self._precision = supported[dtype]
        self.device = selected_device
        return self

    @overload
    def __call__(
        self, image: ImageSource, mask: ImageSource | None = None, **options: Unpack[Options]
    ) -> Result: ...
    @overload
    def __call__(self, image: Any, mask: Any = None, **options: Any) -> Any: ...
    def __call__(
        self,
        image: ImageSource | Sequence[ImageSource],
        mask: ImageSource | Sequence[ImageSource] | None = None,
        *,
        mask_image: ImageSource | Sequence[ImageSource] | None = None,
        num_inference_steps: int | None = None,
        guidance_scale: float | None = None,
        num_images_per_prompt: int | None = None,
        generator: torch.Generator | Sequence[torch.Generator] | None = None,
        callback_on_step_end: CallbackOnStepEnd | None = None,
        **options: Any,
    ) -> Result | BatchResult:
        """Restores the masked pixels of one image, or of each image of a batch.

        Args:
            image: A path, PIL image, array or tensor; or a list or 4-D batch of them.
            mask: White or True where the image is damaged. One for all images, or one for each.
            mask_image: diffusers' name for `mask`.
            num_inference_steps: diffusers' name for the option `steps`.
            guidance_scale: diffusers' name for the option `guidance`. It needs a `prompt`.
            num_images_per_prompt: Sets `samples`, and returns each candidate as an image.
            generator: Each image's `seed` is drawn from it. A list has one for each image.
            callback_on_step_end: Called as `(pipe, step, timestep, {"latents": tensor})` after
                each step of each batch of tiles. It may return new latents in such a dict.
            **options: Those of `restore`. `protect`, `faded` and built-in guides may be batches.

        Returns:
            A `Result` for one image, and otherwise a `BatchResult`. Both have `images`.

        Raises:
            InputError: An input is invalid, or the model does not support an option.
            ConfigError: An option is unknown or out of range, or the scheduler is unusable.
            ModelError: The model is untrained, or its output is not finite.
        """
        reject_unsupported_arguments(options)
        unknown = dict.fromkeys(options.keys() - Options.__optional_keys__)
        validate_options(Options, unknown, "pipeline", get_parameters(self.__call__))
        arguments = {"image": image, "mask": mask, "generator": generator, **options}
        merge_alias(arguments, "mask", "mask_image", mask_image)
        merge_alias(arguments, "steps", "num_inference_steps", num_inference_steps)
        merge_alias(arguments, "guidance", "guidance_scale", guidance_scale)
        merge_alias(arguments, "samples", "num_images_per_prompt", num_images_per_prompt)
        return_candidates = num_images_per_prompt not in (None, 1)
        return call_pipeline(self, arguments, callback_on_step_end, return_candidates)

    def get_identity(self) -> dict[str, Any]:
        """Returns JSON-serializable data that changes if the weights or the code do."""
        code = {
            key: compute_code_digest(resolve_component(*key.split("/", 1)))
            for key in self.manifest.plugins
        }
        weights = compute_module_digest(self.model)
        return {"kind": self.kind, "config": self.manifest.config, "weights": weights, **code}

    def check_ready(self, *guides: str) -> None:
        """Raises a `MuralError` unless the model is trained and can use `guides`."""
        if not self.trained:
            raise ModelError(
                f"The model {self.name!r} is untrained: train it with `muralinpaint train`, "
                "or restore with 'dcadif-small'."
            )
        for guide in guides:
            if guide not in list_components("guides"):
                raise make_unknown_name_error("guide", guide, list_components("guides"))
            # The manifest is checked first, so that a large model is not downloaded to be rejected.
            if guide in self._get_trained_guides() and guide in self.guides:
                continue
            if not build("guides", guide).needs_training and self._has_smooth_estimate():
                continue
            alternatives = [
                name
                for name, entry in collect_model_entries().items()
                if guide in getattr(entry, "guides", ())
            ]
            alternatives.sort(key=lambda name: not name.endswith("-small"))  # bundled ones first
            advice = f"these can: {', '.join(alternatives)}" if alternatives else "no zoo model can"
            raise InputError(
                f"The model {self.name!r} has not been trained to use the guide {guide!r}; "
                f"{advice}."
            )

    def move_to_device(self, requested_device: str | torch.device | None) -> torch.device:
        """Moves the model to `requested_device`, or else to the fastest, and returns the device."""
        device = choose_device(requested_device)
        if any(weight.device != device for weight in islice(self.model.parameters(), 1)):
            self.model.to(device)
        return device

    def prepare_runtime(self, options: RuntimeOptions) -> Runtime:
        """Moves the model to its device, and returns the runtime settings for `options`."""
        requested_device = options.get("device")
        device = self.move_to_device(self.device if requested_device is None else requested_device)
        use_compile = bool(options.get("compile"))
        precision = options.get("precision") or self._precision
        runtime = choose_runtime(device, precision, self.model.precisions, use_compile)
        if use_compile and not self.model.networks():
            raise InputError(f"The model {self.name!r} does not support the option 'compile'.")
        return runtime

    def run_request(self, request: Request) -> Result:
        """Restores inputs that have been read and validated."""
        self.check_ready(*request.guides)
        passed = {name: value for name, value in request.options.items() if value is not None}
        request = replace(request, options=cast(Options, self.get_default_options() | passed))
        runtime = self.prepare_runtime(request.options)
        model_info = ModelInfo(
            self.name,
            self.kind,
            self.get_identity(),
            tuple(filter(None, self.manifest.plugins.values())),
            self.origin,
            self.manifest.calibration,
        )
        with use_cpu_default_device(), use_hub_options(self.hub_options):
            return run_restoration(self.model, model_info, runtime, request)
