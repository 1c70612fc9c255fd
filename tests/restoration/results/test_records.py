"""What is saved about a result, and the XMP declaration."""

import hashlib
import json
import shutil
from xml.etree import ElementTree

import numpy as np
import pytest
import pyvips
from PIL import Image

import muralinpaint as mi
from muralinpaint.options import GUIDE_OPTIONS, Options

SOURCE_TYPE = "{http://iptc.org/std/Iptc4xmpExt/2008-02-29/}DigitalSourceType"
GENERATED = "http://cv.iptc.org/newscodes/digitalsourcetype/compositeWithTrainedAlgorithmicMedia"


def test_the_record_has_hashes_and_every_setting_and_no_absolute_path(input_paths, tmp_path):
    mi.load().save_pretrained(tmp_path / "model")
    mi.restore(*input_paths, tmp_path / "model", seed=4).save(tmp_path / "out" / "wall.tif")
    text = (tmp_path / "out" / "wall.tif.record.json").read_text()
    record = json.loads(text)
    assert tmp_path.name not in text and '"/' not in text
    assert record["inputs"]["image"] == {
        "name": "wall.png",
        "sha256": hashlib.sha256(input_paths[0].read_bytes()).hexdigest(),
        "path": "../wall.png",
    }
    not_settings = {*GUIDE_OPTIONS, "guides", "protect", "faded", "device", "progress"}
    assert record["settings"].keys() == Options.__annotations__.keys() - not_settings
    assert (record["format"], record["settings"]["seed"], record["model_folder"]["path"]) == (
        1,
        4,
        "../model",
    )
    assert record["replaced_share"] == np.asarray(Image.open(input_paths[1])).mean()
    assert mi.replay(tmp_path / "out" / "wall.tif.record.json").exact


def test_a_path_through_the_root_is_not_recorded(tmp_path):
    from pathlib import Path

    from muralinpaint.restoration.results.records import get_relative_path

    assert get_relative_path(Path("/someone/private/wall.png"), tmp_path) == {}


def test_the_weights_hash_changes_with_the_weights(image, mask):
    pipeline = mi.load()
    before = pipeline(image, mask).record["weights_sha256"]
    pipeline.model.unet.head.bias.data += 0.01
    assert pipeline(image, mask).record["weights_sha256"] != before
    assert mi.restore(image, mask).record["weights_sha256"] == before


def test_no_sidecar_overwrites_an_input(input_paths, tmp_path):
    shutil.copy(input_paths[1], tmp_path / "out.png.layer.png")
    result = mi.restore(input_paths[0], tmp_path / "out.png.layer.png")
    with pytest.raises(mi.OutputError, match="is an input"):
        result.save(tmp_path / "out.png", also=["layer"])
    assert not (tmp_path / "out.png").exists()


def test_the_command_saves_sidecars_for_a_file_and_a_directory(input_paths, tmp_path, run_cli):
    flags = ["--samples", 2, "--rendering", "lowered", "--also", "report", "--also", "layer"]
    assert not run_cli("restore", *input_paths, "-o", "one/wall.png", *flags, "--picks", "1,40,25")[
        0
    ]
    (tmp_path / "scans").mkdir()
    shutil.copy(input_paths[0], "scans")
    assert not run_cli("restore", "scans", input_paths[1], "-o", "all", *flags)[0]
    for directory in ("one", "all"):
        names = {path.name for path in (tmp_path / directory).iterdir()}
        assert names == {
            "wall.png",
            "wall.png.record.json",
            "wall.png.report.html",
            "wall.png.layer.png",
        }
        assert mi.replay(f"{directory}/wall.png.record.json").exact


def read_xmp(path):
    image = pyvips.Image.new_from_buffer(path.read_bytes(), "")
    return image.get("xmp-data") if image.get_typeof("xmp-data") else b"<none/>"


def read_source_types(path):
    elements = list(ElementTree.fromstring(read_xmp(path)).iter())
    texts = [e.text for e in elements if e.tag == SOURCE_TYPE]
    return texts + [e.get(SOURCE_TYPE) for e in elements if SOURCE_TYPE in e.attrib]


@pytest.mark.parametrize("suffix", ["png", "tif", "jpg", "webp"])
def test_only_a_trained_models_fill_is_declared(image, mask, tmp_path, suffix):
    path, result = tmp_path / f"out.{suffix}", mi.restore(image, mask)
    assert read_source_types(result.save(path)) == [GENERATED]
    untrained = mi.wrap(lambda image, mask: image, learned=False)
    for other in (
        mi.restore(image, mask, "biharmonic"),
        result.render("neutral"),
        untrained(image, mask),
    ):
        assert read_source_types(other.save(path)) == []


@pytest.mark.parametrize(
    "previous",
    [
        'i:DigitalSourceType="digitalCapture">',
        "><i:DigitalSourceType>digitalCapture</i:DigitalSourceType>",
    ],
)
def test_the_declaration_is_merged_into_the_sources_xmp(image, mask, tmp_path, previous):
    xmp = (
        '<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
        f'<rdf:Description rdf:about="uuid:7" xmlns:i="{SOURCE_TYPE[1:].split("}")[0]}" {previous}'
        "<i:Event>敦煌</i:Event></rdf:Description></rdf:RDF></x:xmpmeta>"
    )
    Image.fromarray(image).save(tmp_path / "wall.jpg", xmp=xmp.encode())
    once = mi.restore(tmp_path / "wall.jpg", mask).save(tmp_path / "once.png")
    twice = mi.restore(once, mask).save(tmp_path / "twice.tif")
    assert read_source_types(twice) == [GENERATED]
    assert "<i:Event>敦煌".encode() in read_xmp(twice) and b'about=""' not in read_xmp(twice)


def test_png_stores_xmp_in_the_standard_chunk(image, mask, tmp_path):
    with Image.open(mi.restore(image, mask).save(tmp_path / "out.png")) as saved:
        assert GENERATED.encode() in saved.info["xmp"]
        saved.verify()


def test_saving_again_leaves_no_layer_of_the_earlier_result(stub_pipeline, image, mask, tmp_path):
    path = stub_pipeline(image, mask).save(tmp_path / "a.png", also=["layer", "report"])
    (tmp_path / "a.png.report.html").write_text("annotated")
    result = stub_pipeline(image, mask, rendering="neutral")
    result.save(path)
    assert {each.name for each in tmp_path.iterdir()} == {
        "a.png",
        "a.png.record.json",
        "a.png.report.html",
    }
    with pytest.raises(mi.OutputError, match="html"):
        result.save_report(path)


def test_a_saved_result_is_never_found_as_a_reference(stub_pipeline, image, mask, tmp_path):
    Image.fromarray(image[::-1]).save(tmp_path / "other.png")
    stub_pipeline(image, mask, samples=2).save(tmp_path / "a.png", also=["candidates"])
    assert [match.path.name for match in mi.find_references(image, mask, tmp_path)] == ["other.png"]
