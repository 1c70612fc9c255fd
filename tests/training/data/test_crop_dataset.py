import numpy as np
import pytest
import torch
from support import (
    make_flaking_mask,
    make_mural,
    write_files,
)

from muralinpaint.registry import build
from muralinpaint.training.data.crop_dataset import CropDataset, build_simulator_mixture
from muralinpaint.training.data.images import ImageSampler, TrainingImage
from muralinpaint.training.data.preparation import prepare_dataset
from muralinpaint.training.recipe import DataConfig


def test_a_sample_depends_on_its_index_alone(image_directory):
    sampler, damage = (
        ImageSampler(
            prepare_dataset(image_directory, DataConfig(drop_duplicates=False), ()).train_images
        ),
        build_simulator_mixture([{"name": "cracks"}], image_directory),
    )
    dataset = CropDataset(
        sampler, damage, DataConfig(crop=32), {"lines": 0.5, "style": 0.5}, seed=0
    )
    large_batch, small_batch = (
        dataset.make_batch(range(40), "cpu"),
        dataset.make_batch([7, 3], "cpu"),
    )
    assert torch.equal(large_batch.truth[[7, 3]], small_batch.truth)
    assert torch.equal(large_batch.scene.mask[[7, 3]], small_batch.scene.mask)
    for name, guide in large_batch.scene.guides.items():
        assert torch.equal(guide.valid[[7, 3]], small_batch.scene.guide(name, 1).valid)
        assert guide.values[[7, 3]].sum() == small_batch.scene.guide(name, 1).values.sum()
        assert 10 < guide.valid.flatten(1).any(1).sum() < 30


def test_repainting_changes_the_target_but_not_the_input(image_directory):
    sampler = ImageSampler(
        prepare_dataset(image_directory, DataConfig(drop_duplicates=False), ()).train_images
    )
    damage = build_simulator_mixture([{"name": "lacunae"}], image_directory)
    plain, repainted = (
        CropDataset(sampler, damage, DataConfig(crop=64, repaint=probability), {}, 0).make_batch(
            range(4), "cpu"
        )
        for probability in (0, 1)
    )
    assert torch.equal(plain.scene.picture, repainted.scene.picture)
    assert ((plain.truth - repainted.truth).abs().amax((1, 2, 3)) > 0.1).all()


def test_validation_images_are_not_sampled_for_training(image_directory):
    config = DataConfig(drop_duplicates=False)
    named, chosen = (
        prepare_dataset(image_directory, config, patterns) for patterns in (["3.*"], [])
    )
    assert [image.name for image in named.validation_images] == ["3.png"]
    train_names, validation_names = chosen.report["learned"], chosen.report["kept_back"]
    assert (len(train_names), len(validation_names), set(train_names) & set(validation_names)) == (
        3,
        1,
        set(),
    )
    weighted = ImageSampler(named.train_images, {"0*": 6, "[12]*": 2})
    assert weighted.probabilities == pytest.approx([0.75, 0.125, 0.125])


def test_real_damage_is_a_hole_with_no_gradient(tiny_pipeline, tmp_path):
    damage = make_flaking_mask((64, 64))
    image = TrainingImage(
        "image", np.where(damage[..., None], 0, 255).astype(np.uint8).repeat(3, 2), damage
    )
    data = DataConfig(crop=32, recolour=False)
    dataset = CropDataset(
        ImageSampler([image]), build_simulator_mixture([{"name": "cracks"}], tmp_path), data, {}, 0
    )
    batch = dataset.make_batch(range(12), "cpu")
    assert batch.truth[:, :1][batch.unknown == 0].min() > 0.9
    assert (batch.scene.mask >= batch.unknown).all()
    truth = batch.truth.requires_grad_()
    step = tiny_pipeline.model(batch.scene, truth, batch.noise, torch.full((12,), 999))
    for name in ("residual-rms", "image-l1"):
        loss = build("losses", name)(step.ignoring(batch.unknown)).sum()
        gradient = (
            torch.autograd.grad(loss, truth, retain_graph=True)[0].abs().amax(1, keepdim=True)
        )
        assert gradient[batch.unknown > 0].max() < 1e-3 * gradient.max()


def test_a_users_drawing_and_caption_follow_the_crop(tmp_path):
    image = np.where(make_flaking_mask((64, 64))[..., None], 0, 255).astype(np.uint8).repeat(3, 2)
    files = {
        "a.png": image.clip(10, 245),
        "a-lines.png": image,
        "a.txt": "dancer\u2019s robe\r\n".encode("utf-16"),
    }
    split = prepare_dataset(
        write_files(tmp_path, {**files, "b.png": make_mural(64, 64)}), DataConfig(), ["b.png"]
    )
    simulator, data = (
        build_simulator_mixture([{"name": "cracks"}], tmp_path),
        DataConfig(crop=32, recolour=False),
    )
    batch = CropDataset(
        ImageSampler(split.train_images), simulator, data, {"lines": 1, "prompt": 1}, 0
    ).make_batch(range(6), "cpu")
    assert set(batch.scene.get_texts("prompt")) == {"dancer\u2019s robe"}
    assert (batch.scene.guides["lines"].values - (1 - batch.truth[:, :1])).abs().mean() < 0.06
