"""Components by name. Built-in ones and plugins are both entry points, imported on first use."""

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from importlib.metadata import EntryPoint, EntryPoints, entry_points
from pathlib import PurePath
from typing import Any

from muralinpaint.errors import ConfigError, MuralError, make_unknown_name_error, summarize_error

Spec = str | Mapping[str, Any]
"""A component in JSON-serializable form: its name, or a mapping with `name` and its options."""

_PACKAGE = "muralinpaint"
_BUILT_IN = {
    "blocks": {
        "dfa-gsc": "nn.dfa_gsc:DFAGSC",
        "gsc": "nn.dfa_gsc:keep_plain_gsc",
        "swin": "nn.dfa_gsc:SwinGSC",
    },
    "codecs": {"residual": "diffusion.codec:ResidualCodec", "vae": "diffusion.vae_codec:VAECodec"},
    "conditioners": {
        "control": "conditioners.control:ControlPath",
        "dcadif": "conditioners.decoupled:DecoupledConditioner",
        "text": "conditioners.text:TextConditioner",
    },
    "encoders": {
        "clip-sketch": "nn.clip_sketch:CLIPSketchEncoder",
        "conv-sketch": "nn.conv_sketch:ConvSketchEncoder",
        "swin-style": "nn.swin_style:SwinStyleEncoder",
    },
    "extractors": {
        "feature-fusion": "features.feature_fusion:FeatureFusion",
        "line-art": "features.line_art:LineArt",
    },
    "fusion": {
        "constant": "fusion.schedules:ConstantFusion",
        "taff": "fusion.schedules:TimeAdaptiveFusion",
        "taff-convex": "fusion.schedules:ConvexFusion",
    },
    "guides": {
        "colors": "guides.colors:Colors",
        "lines": "guides.lines:Lines",
        "prompt": "guides.prompt:Prompt",
        "reference": "guides.reference:Reference",
        "style": "guides.style:Style",
    },
    "losses": {
        "gram": "losses.perceptual:GramLoss",
        "image-l1": "losses.pixel:ImageL1",
        "image-rms": "losses.pixel:ImageRMS",
        "lpips": "losses.perceptual:LPIPSLoss",
        "matching": "losses.matching:MatchingLoss",
        "noise-l1": "losses.pixel:NoiseL1",
        "noise-mse": "losses.pixel:NoiseMSE",
        "perceptual": "losses.perceptual:PerceptualLoss",
        "periodic": "losses.periodic:PeriodicLoss",
        "residual-rms": "losses.pixel:ResidualRMS",
        "snr-mse": "losses.pixel:SNRWeightedMSE",
    },
    "masks": {
        "cracks": "damage.strokes:Cracks",
        "flaking": "damage.patches:Flaking",
        "lacunae": "damage.patches:Lacunae",
        "scratches": "damage.strokes:Scratches",
        "traced": "damage.traced:TracedDamage",
    },
    "models": {
        "dcadif-small": "zoo.builtin:DCADIF_SMALL",
        "fedr-small": "zoo.builtin:FEDR_SMALL",
        "dcadif": "zoo.builtin:DCADIF",
        "fedr": "zoo.builtin:FEDR",
        "biharmonic": "zoo.builtin:BIHARMONIC",
    },
    "pipelines": {
        "biharmonic": "pipelines.builtin:BiharmonicPipeline",
        "dcadif": "pipelines.builtin:DCADifPipeline",
        "fedr": "pipelines.builtin:FEDRPipeline",
    },
}


@dataclass(frozen=True)
class _Registration:
    """Binds a name to a component."""

    name: str
    target: str
    """The component's location, usually as "module:attribute"."""
    package: str | None
    """The distribution that provides it, or None if `register` was called."""
    load: Callable[[], Any]

    def __str__(self) -> str:
        return f"{self.target} of {self.package or 'this program'}"


_registered: dict[tuple[str, str], _Registration] = {}
_tracked_plugins: ContextVar[dict[str, str | None] | None] = ContextVar("plugins", default=None)


@cache
def _get_entry_points(group: str) -> EntryPoints:
    return entry_points(group=group)


def _list_registrations(kind: str) -> list[_Registration]:
    if kind not in _BUILT_IN:
        raise make_unknown_name_error("component kind", kind, _BUILT_IN)
    group = f"{_PACKAGE}.{kind}"
    built_in = [EntryPoint(n, f"{_PACKAGE}.{path}", group) for n, path in _BUILT_IN[kind].items()]
    return [
        *(_Registration(point.name, point.value, _PACKAGE, point.load) for point in built_in),
        *(
            _Registration(point.name, point.value, getattr(point.dist, "name", None), point.load)
            for point in _get_entry_points(group)
        ),
        *(registration for key, registration in _registered.items() if key[0] == kind),
    ]


def _get_registration(kind: str, name: str, *pending: _Registration) -> _Registration:
    by_target: dict[str, _Registration] = {}
    for registration in (*_list_registrations(kind), *pending):
        if registration.name == name:
            by_target.setdefault(registration.target, registration)
    if not by_target and ":" in name:  # from `get_component_name`
        class_name = name.rpartition(":")[2].rpartition(".")[2]
        raise ConfigError(
            f"The class {class_name} is not registered, so a model that uses it cannot be saved or "
            f'trained: call muralinpaint.register("{kind}", NAME)({class_name}) before you '
            "construct the pipeline."
        )
    if not by_target:
        raise make_unknown_name_error(f"name among the {kind}", name, list_components(kind))
    if len(by_target) > 1:
        owners = " and ".join(map(str, by_target.values()))
        raise ConfigError(f"The name {name!r} among the {kind} is claimed by each of {owners}.")
    return next(iter(by_target.values()))


def _get_target(component: Any) -> str:
    """Returns an identifier that does not change when a notebook cell redefines `component`."""
    component = getattr(component, "source", component)  # a `ModelEntry`
    if hasattr(component, "__qualname__"):
        return f"{component.__module__}:{component.__qualname__}"
    is_path = isinstance(component, str | PurePath)
    return str(component if is_path else getattr(component, "name", type(component)))


def register[Component](kind: str, name: str) -> Callable[[Component], Component]:
    """Returns a decorator that registers a component in this process, as an entry point would.

    Redefining the same class or function, as a rerun notebook cell does, replaces it.

    Args:
        kind: The kind of component, such as "conditioners" or "losses".
        name: The name by which recipes and model configurations select it.

    Raises:
        ConfigError: `kind` is unknown, or another component has `name`.
    """

    def add_component(component: Component) -> Component:
        registration = _Registration(name, _get_target(component), None, lambda: component)
        _get_registration(kind, name, registration)
        _registered[kind, name] = registration
        return component

    return add_component


def list_components(kind: str) -> list[str]:
    """Returns the sorted names of one kind of component, without importing any.

    Args:
        kind: The kind of component, such as "conditioners" or "losses".

    Raises:
        ConfigError: `kind` is unknown.
    """
    return sorted({registration.name for registration in _list_registrations(kind)})


def get_component_name(factory: Callable[..., Any]) -> str:
    """Returns the registered name of a class or function, or else "module:qualified_name"."""
    for kind in _BUILT_IN:
        for registration in _list_registrations(kind):
            # The caller holds `factory`, so no module needs to be imported to find it.
            if registration.package and registration.target.partition(":")[0] not in sys.modules:
                continue
            with suppress(AttributeError):  # a broken entry point fails only when it is used
                if registration.load() is factory:
                    return registration.name
    return _get_target(factory)


@contextmanager
def track_plugins() -> Iterator[dict[str, str | None]]:
    """Yields a dict that collects the package of each plugin resolved inside, by "kind/name"."""
    plugins: dict[str, str | None] = {}
    with _tracked_plugins.set(plugins):
        yield plugins


@contextmanager
def wrap_plugin_errors(kind: str, name: str) -> Iterator[None]:
    """Converts an exception that a plugin raises inside to a `ConfigError` that names it."""
    registration = _get_registration(kind, name)
    try:
        yield
    except (Exception, SystemExit) as error:
        if registration.package == _PACKAGE or isinstance(error, MuralError):
            raise
        cause = f"{type(error).__name__}: {summarize_error(error)}"
        raise ConfigError(f"Cannot load {name!r} ({registration}): {cause}.") from error


def resolve_component(kind: str, name: str) -> Any:
    """Imports and returns the class, function or model entry that is registered as `name`."""
    registration = _get_registration(kind, name)
    if registration.package != _PACKAGE and (plugins := _tracked_plugins.get()) is not None:
        plugins[f"{kind}/{name}"] = registration.package
    with wrap_plugin_errors(kind, name):
        return registration.load()


def parse_spec(kind: str, spec: Spec) -> tuple[str, dict[str, Any]]:
    """Returns the name and the options of a spec."""
    options = {"name": spec} if isinstance(spec, str) else dict(spec)
    name = options.pop("name", None)
    if not isinstance(name, str):
        raise ConfigError(f"Each of the {kind} needs a name: {', '.join(list_components(kind))}.")
    return name, options


def build(kind: str, spec: object, siblings: Iterable[str] = (), **objects: Any) -> Any:
    """Constructs a component, as in `build("fusion", {"name": "constant", "style": 0.3})`.

    Args:
        kind: The kind of component.
        spec: Its name, a mapping with `name` and its options, its class, or an instance.
        siblings: Keys that the caller removed from the mapping, to suggest for an unknown key.
        **objects: Arguments that a spec cannot hold, such as the convolution that a block wraps.

    Returns:
        The new component, or `spec` itself if it is an instance.

    Raises:
        ConfigError: The name or an option is unknown, a value is invalid, or a plugin fails.
    """
    from muralinpaint.config import validate_and_call  # pydantic is slow to import

    if isinstance(spec, type):
        return validate_and_call(spec, objects, spec.__name__)
    if not isinstance(spec, str | Mapping):
        return spec
    name, options = parse_spec(kind, spec)
    with wrap_plugin_errors(kind, name):
        return validate_and_call(
            resolve_component(kind, name), {**options, **objects}, name, siblings
        )
