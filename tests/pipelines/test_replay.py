import shutil

import numpy as np
import pytest
import torch
from PIL import Image

import muralinpaint as mi


def test_replay_is_exact_after_every_choice_and_a_move(input_paths, tmp_path, mask, run_cli):
    Image.fromarray(np.indices(mask.shape)[0] != 25).save(tmp_path / "lines.png")
    result = mi.restore(*input_paths, samples=3, seed=7, grow=1, lines=tmp_path / "lines.png")
    result.pick(1, at=(40, 25)).render("tratteggio", above=9).save(tmp_path / "out" / "a.png")
    moved = shutil.move(tmp_path, tmp_path.with_name(f"{tmp_path.name}-moved"))
    status, stdout = run_cli("replay", moved / "out/a.png.record.json", "-o", moved / "again.png")
    assert (status, stdout) == (0, "The result is reproduced bit for bit.\n")
    assert (moved / "again.png").read_bytes() == (moved / "out/a.png").read_bytes()


def test_replay_uses_the_recorded_threads_and_restores_the_count(input_paths, tmp_path):
    before = torch.get_num_threads()
    torch.set_num_threads(before + 1)
    mi.restore(*input_paths).save(tmp_path / "a.png")
    torch.set_num_threads(before)
    replayed = mi.replay(tmp_path / "a.png.record.json")
    assert (replayed.exact, replayed.differences, torch.get_num_threads()) == (True, [], before)


def test_replay_lists_the_differences(input_paths, image, tmp_path, run_cli):
    mi.restore(*input_paths).save("a.png")
    Image.fromarray(image // 2).save(input_paths[0])
    status, stdout = run_cli("replay", "a.png.record.json")
    assert status == 1 and "not reproduced" in stdout and "inputs.image.sha256 was" in stdout
    assert "replaced pixels differ from a.png" in stdout
    Image.fromarray(image).save("found.png")
    Image.fromarray(image).save("a.png")
    status, stdout = run_cli("replay", "a.png.record.json", "--input", "image=found.png")
    assert status == 0 and "a.png has been changed since" in stdout
    other = mi.replay("a.png.record.json", "fedr-small", image="found.png")
    assert not other.exact and "weights_sha256 was" in str(other)


def test_a_change_far_from_any_loss_is_no_exact_replay(tmp_path, stub_pipeline, mask):
    wall, wide_mask = np.full((72, 400, 3), 99, np.uint8), np.pad(mask, ((0, 0), (0, 312)))
    stub_pipeline(wall, wide_mask).save(tmp_path / "a.png")
    record = tmp_path / "a.png.record.json"
    with pytest.raises(mi.InputError, match="held in memory"):
        mi.replay(record, stub_pipeline)
    assert mi.replay(record, stub_pipeline, image=wall, mask=wide_mask).exact
    wall[0, -1] = 0
    assert not mi.replay(record, stub_pipeline, image=wall, mask=wide_mask).exact
    Image.fromarray(wall).save(tmp_path / "changed.png")
    assert not mi.replay(
        record, stub_pipeline, image=tmp_path / "changed.png", mask=wide_mask
    ).exact


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{", "Cannot read"),
        ("[]", "format None"),
        ('{"format": 2}', "format 2"),
        ('{"format": 1}', "incomplete"),
    ],
)
def test_a_bad_record_is_named(tmp_path, text, cause):
    (tmp_path / "r.json").write_text(text)
    with pytest.raises(mi.InputError, match=cause):
        mi.replay(tmp_path / "r.json")


def test_replay_of_a_wrapped_model_requires_it_and_protects_the_output(
    input_paths, image, tmp_path
):
    def fill(image, mask, shift):
        return image // shift

    path = mi.wrap(fill, shift=2)(*input_paths).save(tmp_path / "a.png")
    with pytest.raises(mi.InputError, match="wrapped"):
        mi.replay(f"{path}.record.json")
    assert mi.replay(f"{path}.record.json", mi.wrap(fill, shift=2), image=image).exact
    other = mi.replay(f"{path}.record.json", mi.wrap(fill, shift=3))
    assert not other.exact and "configuration_sha256 was" in str(other)
    with pytest.raises(mi.OutputError, match="is an input"):
        other.result.save(path)
