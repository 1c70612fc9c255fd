"""Each package exports its public names, and imports them on first use."""

import importlib
import pkgutil
import subprocess
import sys

import pytest

import muralinpaint as mi
from muralinpaint import registry

PACKAGES = [
    f"muralinpaint.{module.name}"
    for module in pkgutil.iter_modules(mi.__path__)
    if module.ispkg and module.name != "cli"
]


@pytest.mark.parametrize("name", ["muralinpaint", *PACKAGES])
def test_every_export_is_defined_inside_its_package(name):
    package = importlib.import_module(name)
    assert package.__all__
    for export in package.__all__:
        value = getattr(package, export)
        assert (value.__name__, value.__module__.startswith(f"{name}.")) == (export, True)


@pytest.mark.parametrize("kind", sorted(registry._BUILT_IN.keys() - {"models"}))
def test_every_built_in_component_class_is_exported(kind):
    for name in registry._BUILT_IN[kind]:
        component = registry.resolve_component(kind, name)
        package = importlib.import_module(".".join(component.__module__.split(".")[:2]))
        assert not isinstance(component, type) or getattr(package, component.__name__) is component


def test_importing_the_packages_imports_no_numerical_library():
    code = f"import sys, {', '.join(PACKAGES)}; print(*sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert not {"numpy", "torch", "pydantic", "diffusers"} & set(output.split())
