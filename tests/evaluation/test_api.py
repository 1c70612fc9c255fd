import csv
import json
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy import stats
from skimage import metrics
from skimage.metrics import peak_signal_noise_ratio, structural_similarity
from support import compute_vgg_features, make_fractal_image, make_mural

import muralinpaint as mi
from muralinpaint.cli import app
from muralinpaint.evaluation.cases import Case
from muralinpaint.evaluation.mask_transfer import transfer_masks
from muralinpaint.evaluation.scorer import Scorer
from muralinpaint.io.tensors import to_batch_tensor
from muralinpaint.nn.vgg import LPIPS_HEADS_PATH
from muralinpaint.registry import build

BENCHMARK = Path(__file__).parents[3] / "shared" / "data" / "benchmark"
FAST_OPTIONS = {"metrics": ["psnr", "ssim"], "progress": False}


def save_image(pixels, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)


def fill_gray(image, mask):
    return np.full_like(image, 128)


@pytest.fixture
def dataset_directory(tmp_path):
    for seed in range(3):
        save_image(make_mural(64, 80, seed), tmp_path / "set" / "truth" / f"wall_{seed}.png")
        for band, kind, coverage in (("00-10", "cracks", 0.08), ("20-30", "lacunae", 0.25)):
            mask = build("masks", kind)((64, 80), coverage, np.random.default_rng(seed))
            save_image(mask, tmp_path / "set" / "masks" / f"wall_{seed}_{band}_{kind}.png")
    return tmp_path / "set"


def test_the_metrics_match_scikit_image_and_lpips(image, mask):
    """Downloads VGG-16 (530 MB), as a user's first evaluation does."""
    import lpips
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file

    row = mi.evaluate([Case("a", "a", image, mask)], fill_gray).rows[0]
    result = np.where(mask[..., None], 128, image)
    ssim, ssim_map = metrics.structural_similarity(image, result, channel_axis=-1, full=True)
    file = hf_hub_download("timm/vgg16.tv_in1k", "model.safetensors")
    weights, pair = load_file(file), [to_batch_tensor(x) for x in (result, image)]
    with pytest.warns(UserWarning):
        reference = lpips.LPIPS(net="vgg", pretrained=False, pnet_rand=True, verbose=False)
    heads, reference_bytes = (
        load_file(LPIPS_HEADS_PATH),
        (Path(lpips.__file__).parent / "weights/v0.1/vgg.pth").read_bytes(),
    )
    assert [head.numpy().tobytes() in reference_bytes for head in heads.values()] == [True] * 5
    assert not reference.load_state_dict(heads, strict=False).unexpected_keys
    reference.net.load_state_dict(
        {k: weights[f"features.{k.partition('.')[2]}"] for k in reference.net.state_dict()}
    )
    whole = reference(*pair, normalize=True).item()
    reference.spatial = True
    grams = [
        [torch.einsum("chw,dhw->cd", f[0], f[0]) / f.numel() for f in compute_vgg_features(file, x)]
        for x in pair
    ]
    expected = {
        "psnr": metrics.peak_signal_noise_ratio(image, result),
        "hole_psnr": metrics.peak_signal_noise_ratio(image[mask], result[mask]),
        "ssim": ssim,
        "hole_ssim": ssim_map[mask].mean(),
        "lpips": whole,
        "hole_lpips": reference(*pair, normalize=True)[0, 0][mask].mean().item(),
        "gram": np.mean([(a - b).square().sum().item() for a, b in zip(*grams, strict=True)]),
    }
    assert {name: row[name] for name in expected} == pytest.approx(expected, rel=1e-3)
    assert row["hole_gram"] > row["gram"]


@pytest.mark.skipif(not BENCHMARK.is_dir(), reason="needs the benchmark")
def test_it_reproduces_the_published_biharmonic_row():
    """LPIPS takes a minute more, and is left to benchmarks/quality.py."""
    record = mi.evaluate(BENCHMARK, "biharmonic", **FAST_OPTIONS).summary()[0]
    actual = record["cases"], round(record["hole_psnr"], 2), round(record["psnr"], 2)
    assert (*actual, round(record["ssim"], 4)) == (120, 21.96, 31.02, 0.9360)


def test_differences_are_paired_and_broken_down(dataset_directory):
    scores = mi.evaluate(
        dataset_directory, {"gray": fill_gray, "smooth": "biharmonic"}, **FAST_OPTIONS
    )
    assert [(each["group"], each["cases"]) for each in scores.summary("band")[::2]] == [
        ("00-10", 3),
        ("20-30", 3),
    ]
    record = scores.summary("kind")[1]
    cracks = [row["hole_psnr"] for row in scores.rows if row["kind"] == "cracks"]
    low, high = stats.ttest_rel(cracks[1::2], cracks[::2]).confidence_interval()
    assert (record["group"], record["method"]) == ("cracks", "smooth")
    assert record["hole_psnr_difference"] == pytest.approx((low + high) / 2)
    assert record["hole_psnr_margin"] == pytest.approx((high - low) / 2)


def test_a_method_never_sees_the_truth(dataset_directory):
    identity = mi.evaluate(dataset_directory, lambda image, mask: image, **FAST_OPTIONS)
    black = mi.evaluate(dataset_directory, lambda image, mask: 0 * image, **FAST_OPTIONS)
    assert identity.summary()[0]["hole_psnr"] == black.summary()[0]["hole_psnr"] < 10


def test_another_tools_results_score_as_the_tool_does(dataset_directory, tmp_path):
    for path in (dataset_directory / "masks").iterdir():
        save_image(np.full((64, 80), 128, np.uint8), tmp_path / "tool" / f"{path.stem.upper()}.TIF")
    scores = mi.evaluate(dataset_directory, fill_gray, results=tmp_path / "tool", **FAST_OPTIONS)
    assert scores.summary()[1]["hole_psnr_difference"] == 0
    assert "tool changed intact pixels in 6 cases" in str(scores)
    save_image(np.zeros((32, 40), np.uint8), tmp_path / "tool" / f"{path.stem.upper()}.TIF")
    with pytest.raises(mi.InputError, match="40 x 32"):
        mi.evaluate(dataset_directory, results=tmp_path / "tool", **FAST_OPTIONS)
    next((tmp_path / "tool").iterdir()).unlink()
    with pytest.raises(mi.InputError, match="lacks the results of 1 cases"):
        mi.evaluate(dataset_directory, results=tmp_path / "tool", **FAST_OPTIONS)


def test_each_protocol_has_its_own_report(dataset_directory, tmp_path):
    for seed in range(3):
        save_image(
            make_mural(64, 80, seed)[..., 1] > 70, dataset_directory / "lines" / f"wall_{seed}.png"
        )
    runs = [
        mi.evaluate(dataset_directory, "dcadif-small", protocol=p, **FAST_OPTIONS)
        for p in ("blind", "guided", "oracle")
    ]
    assert [run.save(tmp_path).name for run in runs] == [
        "blind.json",
        "guided-lines.json",
        "oracle-lines.json",
    ]
    blind, guided, oracle = (run.summary()[0]["hole_psnr"] for run in runs)
    assert blind < min(guided, oracle)
    assert guided != oracle


def test_the_files_hold_the_scores_and_names_stay_text(dataset_directory, tmp_path):
    names = ["=cmd|' /C calc'!A0", "_$\\frac$ <b>|x"]
    scores = mi.evaluate(
        dataset_directory, dict.fromkeys(names, fill_gray), metrics=["psnr", "periodic"]
    )
    stored = json.loads(scores.save(tmp_path).read_text(), parse_constant=pytest.fail)
    assert (stored["format"], stored["rows"][1]["method"]) == (1, names[1])
    with (tmp_path / "blind-cases.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert rows[0]["method"] == f"'{names[0]}"
    assert [float(row["hole_psnr"]) for row in rows] == [row["hole_psnr"] for row in scores.rows]
    assert "<b>" not in str(scores)
    assert np.asarray(Image.open(tmp_path / "blind.png")).std() > 5


def test_images_without_masks_get_simulated_damage(image_directory, capsys):
    app(
        ["evaluate", str(image_directory), "--metric", "psnr", "--by", "kind"],
        standalone_mode=False,
    )
    stdout = capsys.readouterr().out
    assert "12 cases of 4 images, with simulated damage" in stdout
    assert "Differences from biharmonic" in stdout


def test_masks_that_may_be_real_damage_are_not_taken_for_cases(tmp_path, image, mask):
    save_image(image, tmp_path / "wall.png")
    save_image(mask, tmp_path / "masks" / "wall.png")
    with pytest.raises(mi.InputError, match="may mark real damage"):
        mi.evaluate(tmp_path, fill_gray, **FAST_OPTIONS)
    assert len(mi.evaluate(tmp_path, fill_gray, masks=tmp_path / "masks", **FAST_OPTIONS).rows) == 1
    (tmp_path / "masks" / "wall.png").rename(tmp_path / "wall-mask.png")
    assert len(mi.evaluate(tmp_path, fill_gray, masks=tmp_path, **FAST_OPTIONS).rows) == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"protocol": "orcale"}, "did you mean 'oracle'"),
        ({"metrics": ["psrn"]}, "did you mean 'psnr'"),
        ({"guides": ["lines"]}, "blind protocol takes no guides"),
        ({"protocol": "guided"}, "no guide"),
        ({"protocol": "oracle", "guides": ["style"]}, "cannot be computed from the ground truth"),
        ({"protocol": "oracle", "guides": ["lines"], "models": "biharmonic"}, "not been trained"),
        ({"prompt": "red"}, "does not apply"),
        ({"models": fill_gray, "steps": 2}, "supports the option"),
        ({"models": "dcadif"}, "untrained"),
        ({"models": []}, "nothing to score"),
    ],
)
def test_a_bad_evaluation_names_its_cause(dataset_directory, options, message):
    with pytest.raises(mi.MuralError, match=message):
        mi.evaluate(dataset_directory, **{**FAST_OPTIONS, **options})


@given(st.sampled_from(["cracks", "flaking", "lacunae"]), st.floats(0.02, 0.4), st.integers(0, 99))
def test_transferred_masks_cover_only_intact_pixels(kind, coverage, seed):
    damage = build("masks", kind)((120, 200), coverage, np.random.default_rng(seed))
    transfers = transfer_masks(make_mural(120, 200), damage, 3, seed)
    cover_counts = damage.astype(int)
    for transfer in transfers:
        cover_counts[transfer.box.slices] += transfer.mask
    assert (cover_counts.max(), cover_counts.sum() > damage.sum()) == (1, True)


def test_a_trial_excludes_a_uniform_margin():
    image, mask = np.full((300, 300, 3), 255, np.uint8), np.zeros((300, 300), bool)
    image[100:228, 100:228], mask[104:124, 104:124] = make_fractal_image(128), True
    rows = mi.trial(image, mask, "biharmonic", cases=8).evaluation.rows
    assert max(row["hole_psnr"] for row in rows) < 40


def test_an_option_reaches_the_models_that_take_it(dataset_directory):
    plain, smooth = (
        mi.evaluate(dataset_directory, **FAST_OPTIONS, texture=t).summary() for t in (None, 0)
    )
    assert [a["psnr"] == b["psnr"] for a, b in zip(plain, smooth, strict=True)] == [True, False]


def test_a_trial_ranks_models_and_ignores_masked_pixels(tmp_path):
    image, mask = (
        make_fractal_image(192),
        build("masks", "cracks")((192, 192), 0.1, np.random.default_rng(0)),
    )
    first = mi.trial(image, mask, [fill_gray, "biharmonic"], cases=4)
    assert first.ranking == ["biharmonic", "fill_gray"]
    image[mask] = 255
    assert str(
        mi.trial(image.astype(np.uint16) * 257, mask, [fill_gray, "biharmonic"], cases=4)
    ) == str(first)
    assert Image.open(first.save(tmp_path)).width > 4 * 256
    with pytest.raises(mi.InputError, match="no damage"):
        mi.trial(image, mask & False)


def test_a_trials_seed_reaches_the_models(image, mask, monkeypatch):
    seeds, run_request = [], mi.Pipeline.run_request

    def record_seed(pipeline, request):
        seeds.append(request.options.get("seed"))
        return run_request(pipeline, request)

    monkeypatch.setattr(mi.Pipeline, "run_request", record_seed)
    mi.trial(image, mask, ["biharmonic", fill_gray], cases=2, seed=5)
    assert set(seeds) == {5}


def test_a_trial_tries_holes_as_deep_as_the_real_ones_or_warns():
    image, mask = np.tile(make_fractal_image(128), (5, 5, 1)), np.zeros((640, 640), bool)
    mask[100:240, 100:240] = True
    assert mi.trial(image, mask, fill_gray, cases=6).deepest_tried > 60
    mask[:300, :600] = True
    assert "expect larger errors" in str(mi.trial(image, mask, fill_gray, cases=1))


def test_the_trial_command_ranks_the_bundled_models(input_paths, tmp_path, capsys):
    app(
        ["trial", *map(str, input_paths), "--cases", "2", "-o", str(tmp_path / "out")],
        standalone_mode=False,
    )
    stdout = capsys.readouterr().out
    assert all(name in stdout for name in ("dcadif-small", "fedr-small", "biharmonic"))
    assert (tmp_path / "out" / "trial-summary.csv").is_file()


@pytest.mark.parametrize("size", [(257, 514), (600, 300)])
def test_blockwise_scores_equal_those_of_the_whole_image(size):
    truth, mask = make_mural(*size), np.zeros(size, bool)
    mask[:9, :9] = mask[250:259, 200:258] = mask[-4:, -30:] = True
    result = np.where(mask[..., None], make_mural(*size, seed=1), truth)
    case = Case("wall", "wall", truth, mask)
    scores = Scorer(["psnr", "ssim"], [case])(result, case)
    whole, ssim_map = structural_similarity(truth, result, channel_axis=-1, full=True)
    assert 1 - scores["ssim"] == pytest.approx(1 - whole, rel=1e-6)
    assert scores["hole_ssim"] == pytest.approx(ssim_map[mask].mean())
    assert scores["psnr"] == pytest.approx(peak_signal_noise_ratio(truth, result))
