"""Generates api.md from the docstrings of the public names: python docs/api.py"""

import dataclasses
import importlib
import inspect
import re
from annotationlib import Format
from functools import cached_property
from pathlib import Path

import muralinpaint as mi
from muralinpaint import testing
from muralinpaint.conditioners import Conditioner
from muralinpaint.config import Configurable
from muralinpaint.damage import MaskSimulator
from muralinpaint.diffusion import Codec
from muralinpaint.evaluation import Case
from muralinpaint.guides import Correction, CorrectionContext, Example, GuideKind, Target
from muralinpaint.losses import Step
from muralinpaint.models import Inpainter, Sampling
from muralinpaint.nn import Encoder
from muralinpaint.pipelines import BatchResult
from muralinpaint.scene import Guide, Scene, TextGuide

SECTIONS = {
    "Restoring": "restore Result restore_folder FolderReport replay Replay",
    "Masks and guides": "propose_mask DamageDetector Editor find_references",
    "Models": "load list_models ModelEntry Pipeline DCADifPipeline FEDRPipeline",
    "Training": "train adapt calibrate",
    "Evaluating": "trial Trial evaluate Evaluation",
    "Extending": "register list_components wrap",
    "Errors": "MuralError InputError ConfigError ModelError OutputError",
}
INTERFACES = (BatchResult, Conditioner, Encoder, Configurable, GuideKind, Example, Target)
INTERFACES += (Scene, Guide, TextGuide, Step, Inpainter, Sampling, Correction, CorrectionContext)
INTERFACES += (Codec, MaskSimulator, Case)
"""The types that a plugin implements, and that the library passes or returns."""
COMPONENT_PACKAGES = "conditioners fusion nn diffusion features guides losses damage models"
INTERNAL_MEMBERS = {
    *("errors", "base_record", "input_paths", "protected_paths", "editor_inputs"),
    *("make_image_data", "make_layer_data", "handle_message", "format_difference"),
    *("get_identity", "check_ready", "move_to_device", "prepare_runtime"),
    *(
        "run_request",
        "build_model",
        "get_default_options",
        "require_schedule",
        "get_instance_weights",
    ),
}
"""Members that only the library's other layers use."""
HEADER = """# API reference

Each name is an attribute of `muralinpaint`, apart from the [interfaces](#interfaces),
[components](#components) and [contract checks](#contract-checks), which show their module.
`**options` are [those of `restore`](restoring.md#options), and `**marking` those that control
[how the mask is read](masks.md). `muralinpaint COMMAND --help` lists the flags.
`python docs/api.py` generates this page from the docstrings.
"""


def format_signature(name, function):
    signature = inspect.signature(function, annotation_format=Format.STRING)
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in signature.parameters.values()
        if parameter.name != "self"
    ]
    text = str(signature.replace(parameters=parameters, return_annotation=signature.empty))
    return name + re.sub(r"<(?:class '[\w.]*\.|function )(\w+)[^>]*>", r"\1", text)


def format_docstring(value):
    """Converts the Args, Returns and Raises sections to Markdown lists."""

    def format_section(match):
        items = re.split(r"\n {4}(?=\S)", f"\n{match[2]}")[1:]
        if match[1] in ("Returns", "Yields"):
            return f"**{match[1]}:** {' '.join(match[2].split())}\n"
        lines = (re.sub(r"^([*\w]+):", r"`\1`:", " ".join(item.split())) for item in items)
        return f"**{match[1]}:**\n\n" + "".join(f"- {line}\n" for line in lines)

    section = r"^(Args|Returns|Yields|Raises|Attributes):\n((?: {4}.*\n)+)"
    return re.sub(section, format_section, f"{inspect.getdoc(value)}\n", flags=re.M)


def iter_attributes(cls):
    """Yields the name and docstring of each field, attribute and property that `cls` defines."""
    pattern = r'^ {4}(?: {4}self\.)?([a-z]\w*)(?::| =)[^\n]*\n +"""(.*?)"""'
    yield from re.findall(pattern, inspect.getsource(cls), re.M | re.S)
    for name, member in vars(cls).items():
        if isinstance(member, property | cached_property) and not name.startswith("_"):
            yield name, member.__doc__


def format_members(cls, excluded=()):
    """Returns a table of attributes and short methods, then a section for each longer method."""
    rows = {name: text for name, text in iter_attributes(cls) if text and name not in excluded}
    sections = []
    for name, member in vars(cls).items():
        is_public = (name == "__call__" or not name.startswith("_")) and name not in excluded
        is_method = inspect.isroutine(member) and not isinstance(member, cached_property)
        if is_public and is_method and member.__doc__:
            method = getattr(cls, name)
            signature = format_signature(name, method)
            if "\n\n" in member.__doc__:
                title = f"#### `{cls.__name__}.{name}`"
                sections.append(f"\n{title}\n\n`{signature}`\n\n{format_docstring(method)}")
            else:
                rows[signature] = member.__doc__
    cells = {name: " ".join(text.split()).replace("|", "\\|") for name, text in rows.items()}
    table = "".join(f"| `{name}` | {text} |\n" for name, text in cells.items())
    return (f"\n| member | |\n|---|---|\n{table}" if table else "") + "".join(sections)


def format_top_level(name):
    value = getattr(mi, name)
    has_signature = not inspect.isclass(value) or name in ("Editor", "ModelEntry")
    signature = f"`{format_signature(name, value)}`\n\n" if has_signature else ""
    members = format_members(value, INTERNAL_MEMBERS) if inspect.isclass(value) else ""
    return f"### {name}\n\n{signature}{format_docstring(value)}{members}"


def format_interface(cls):
    name = cls.__name__
    package = importlib.import_module(".".join(cls.__module__.split(".")[:2]))
    path = f"{package.__name__}.{name}"
    signature = format_signature(path, cls) if dataclasses.is_dataclass(cls) else path
    return f"### {name}\n\n`{signature}`\n\n{format_docstring(cls)}{format_members(cls)}"


def format_component(module, name):
    value = getattr(module, name)
    signature = format_signature(f"{module.__name__}.{name}", value).replace("*args, **kwargs", "")
    return f"#### {name}\n\n`{signature}`\n\n{format_docstring(value)}"


def generate_page():
    sections = [HEADER]
    for title, names in SECTIONS.items():
        sections += [f"## {title}\n", *map(format_top_level, names.split())]
    sections += ["## Interfaces\n", *map(format_interface, INTERFACES), "## Components\n"]
    for package_name in COMPONENT_PACKAGES.split():
        package = importlib.import_module(f"muralinpaint.{package_name}")
        names = [name for name in package.__all__ if getattr(package, name) not in INTERFACES]
        sections += [f"### {package.__name__}\n", *(format_component(package, n) for n in names)]
    checks = [name for name in vars(testing) if name.startswith("check_")]
    sections += ["## Contract checks\n", *(format_component(testing, name) for name in checks)]
    return "\n".join(sections)


if __name__ == "__main__":
    Path(__file__).with_suffix(".md").write_text(generate_page(), "utf-8")
