import sys

import pytest

import muralinpaint as mi
from muralinpaint import registry
from muralinpaint.registry import build, resolve_component


@pytest.mark.parametrize("kind", registry._BUILT_IN)
def test_every_name_resolves(kind):
    names = mi.list_components(kind)
    assert names
    components = [resolve_component(kind, name) for name in names]
    assert all(
        callable(component) or isinstance(component, mi.ModelEntry) for component in components
    )


@pytest.mark.parametrize(
    ("kind", "spec", "cause"),
    [
        ("fusions", "taff", "did you mean 'fusion'"),
        ("fusion", "taf", "constant, taff, taff-convex"),
        ("fusion", {"style": 1}, "needs a name"),
        ("fusion", {"name": "constant", "stile": 1}, "did you mean 'style'"),
        ("fusion", {"name": "constant", "style": "much"}, "option 'style'"),
        ("encoders", {"name": "swin-style", "width": 0}, "greater than 0"),
        ("encoders", {"name": "clip-sketch", "architecture": "ViT-B-61"}, "did you mean"),
        ("conditioners", {"name": "dcadif", "sketch": "none", "style": "none"}, "at least one"),
        ("masks", "traced", "'folder'"),
    ],
)
def test_bad_configuration_names_its_cause(kind, spec, cause):
    with pytest.raises(mi.ConfigError, match=cause):
        build(kind, spec)


@pytest.fixture
def installed_plugin(tmp_path, monkeypatch):
    (tmp_path / "extra_module.py").write_text(
        "def half(fraction: float = 0.5):\n    return fraction\n"
    )
    (info := tmp_path / "extra-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Name: extra\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(
        "[muralinpaint.fusion]\nhalf = extra_module:half\ngone = no:x\ntaff = extra_module:half\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    registry._get_entry_points.cache_clear()
    yield
    registry._get_entry_points.cache_clear()


def test_an_entry_point_is_resolved_like_a_built_in_component(installed_plugin):
    assert "half" in mi.list_components("fusion")
    assert "extra_module" not in sys.modules
    assert build("fusion", {"name": "half", "fraction": 0.25}) == 0.25
    with pytest.raises(mi.ConfigError, match="Cannot load 'gone'"):
        build("fusion", "gone")
    with pytest.raises(mi.ConfigError, match="claimed by each"):
        build("fusion", "taff")
