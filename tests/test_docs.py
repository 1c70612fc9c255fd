"""The documented examples run, and the reference tables are complete."""

import dataclasses
import re
import runpy
import shlex
import shutil
import tomllib
from importlib import import_module
from pathlib import Path

import pytest

import muralinpaint as mi
from muralinpaint import registry
from muralinpaint.cli import app
from muralinpaint.evaluation.scorer import METRICS
from muralinpaint.features.pigments import PIGMENTS
from muralinpaint.options import Options
from muralinpaint.training import recipe
from muralinpaint.zoo.manifest import Manifest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    directory = tmp_path_factory.mktemp("demo")
    app(["demo", "-o", str(directory)], standalone_mode=False)
    return directory


def extract_examples(page):
    return re.findall(r"^```(python|sh|toml)\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if extract_examples(page)], ids=lambda p: p.name
)
def test_examples_run(page, demo, tmp_path, monkeypatch, request):
    if "push_to_hub" in page.read_text("utf-8"):
        request.getfixturevalue("hub")
    shutil.copytree(demo, tmp_path / "demo")
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "example"}
    for language, code in extract_examples(page):
        if language == "python":
            exec(code, namespace)
        elif language == "toml":
            Path(code.split()[1]).write_text(code)
        else:
            for line in re.findall(r"^muralinpaint (.*)", code, re.M):
                assert not app(shlex.split(line), standalone_mode=False)


def list_anchors(page):
    prose = re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.M | re.S)
    headings = re.findall(r"^#+ (.*)", prose, re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_link_targets_exist(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in list_anchors(target), f"{path}#{anchor}"


def read_table_rows(page_name):
    lines = (ROOT / "docs" / page_name).read_text("utf-8").splitlines()
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines if line[:1] == "|"]


def list_field_names(*classes):
    return [field.name for cls in classes for field in dataclasses.fields(cls)]


@pytest.mark.parametrize(
    ("page_name", "names"),
    [
        ("restoring.md", [*Options.__annotations__, *mi.list_models()]),
        ("parts.md", [name for names in registry._BUILT_IN.values() for name in names]),
        (
            "training.md",
            list_field_names(
                recipe.Recipe, recipe.DataConfig, recipe.ValidationConfig, recipe.RunConfig
            ),
        ),
        ("evaluating.md", list(METRICS)),
        ("hub.md", list_field_names(Manifest)),
    ],
)
def test_each_name_is_a_key_of_a_reference_table(page_name, names):
    key_cells = " ".join(cell for row in read_table_rows(page_name) for cell in row[:2])
    keys = {key.strip("[]") for key in re.findall(r"`([^`]+)`", key_cells)}
    assert set(names) - keys == set()


def test_the_pigment_table_has_each_name_with_its_synonym():
    rows = [row for row in read_table_rows("references.md") if len(row) == 4][2:]
    documented = dict(pair for row in rows for pair in (row[:2], row[2:]))
    assert documented == {name: synonym for name, (synonym, _) in PIGMENTS.items()}


def test_the_paths_on_the_architecture_page_exist():
    text = (ROOT / "docs/architecture.md").read_text("utf-8")
    paths = set(re.findall(r"`([\w/]+(?:\.py|/))`", text)) - {"muralinpaint/"}
    assert len(paths) > 25
    assert [path for path in paths if not (ROOT / "muralinpaint" / path).exists()] == []


def test_each_output_on_the_architecture_page_is_a_dataclass_of_its_step():
    steps = [row for row in read_table_rows("architecture.md") if len(row) == 4 and "`" in row[3]]
    assert len(steps) >= 10
    for _, files, _, outputs in steps:
        paths = re.findall(r"`(.*?)\.py`", files)
        modules = [import_module(f"muralinpaint.{path.replace('/', '.')}") for path in paths]
        for name in re.findall(r"`(\w+)`", outputs):
            assert any(dataclasses.is_dataclass(getattr(m, name, None)) for m in modules), name


def test_the_architecture_page_lists_the_import_layers_in_order():
    config = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))
    expected = config["tool"]["importlinter"]["contracts"][0]["layers"]
    cells = [row[0] for row in read_table_rows("architecture.md") if len(row) == 2][2:]
    layers = [layer for cell in cells for layer in cell.replace("`", "").split(", then ")]
    assert [layer.replace(", ", " | ") for layer in layers] == expected


def test_the_api_reference_is_current_and_complete():
    writer = runpy.run_path(str(ROOT / "docs/api.py"))
    assert sorted(" ".join(writer["SECTIONS"].values()).split()) == sorted(mi.__all__)
    assert (ROOT / "docs/api.md").read_text("utf-8") == writer["generate_page"](), (
        "run python docs/api.py"
    )


def test_the_code_that_the_papers_page_names_exists():
    references = re.findall(
        r"`([a-z_]+(?:\.[a-z_]+)+)\.(\w+)`", (ROOT / "docs/papers.md").read_text("utf-8")
    )
    assert len(references) > 20
    assert [
        name
        for module, name in references
        if not hasattr(import_module(f"muralinpaint.{module}"), name)
    ] == []
