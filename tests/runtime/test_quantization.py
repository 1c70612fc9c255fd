"""Convolutions in 8 bits, beside the same in float32."""

import copy
import json
import threading

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import compute_hole_rmse

import muralinpaint as mi
from muralinpaint.guides.lines import Lines
from muralinpaint.runtime import hardware, policy
from muralinpaint.runtime.global_state import fork_rng
from muralinpaint.runtime.quantization import QuantizableConv3x3, enable_int8

CPU = torch.device("cpu")
pytestmark = pytest.mark.skipif(not hardware.detect_hardware(CPU).int8, reason="no x86 with AVX2")


def make_layer_and_features(size=(9, 12), seed=0, dilation=1):
    with fork_rng(seed):
        return QuantizableConv3x3(16, 10, dilation).requires_grad_(False), torch.randn(2, 16, *size)


def run_int8(layer, features):
    with enable_int8(True):
        return layer(features)


def compute_relative_error(layer, features):
    expected = layer(features)
    return (run_int8(layer, features) - expected).norm() / (expected - layer(0 * features)).norm()


@given(
    st.tuples(st.integers(1, 20), st.integers(1, 20)),
    st.integers(0, 99),
    st.sampled_from([1, 2]),
    st.sampled_from([1e-3, 1, 1e4]),
    st.sampled_from([-5, 0, 5]),
)
def test_it_is_near_float32_at_any_size_scale_and_sign(size, seed, dilation, scale, offset):
    layer, features = make_layer_and_features(size, seed, dilation)
    assert 0 < compute_relative_error(layer, scale * (features + offset)) < 0.04


def test_the_largest_products_do_not_overflow():
    layer, features = make_layer_and_features()
    layer.weight.fill_(1)
    assert compute_relative_error(layer, torch.ones_like(features)) < 1e-3


def test_zeros_give_the_bias():
    layer, features = make_layer_and_features()
    torch.testing.assert_close(run_int8(layer, 0 * features), layer(0 * features))
    layer.weight.zero_()
    torch.testing.assert_close(run_int8(layer, features), layer(features))


def test_a_sample_does_not_depend_on_its_batch():
    layer, features = make_layer_and_features()
    features[1] *= 100
    assert torch.equal(run_int8(layer, features)[:1], run_int8(layer, features[:1]))


@pytest.mark.parametrize("bad", [torch.nan, torch.inf])
@pytest.mark.parametrize("where", ["features", "weights"])
def test_rounding_hides_nothing_that_is_not_finite(bad, where):
    layer, features = make_layer_and_features()
    (features if where == "features" else layer.weight)[0, 3, 1, 1] = bad
    assert not run_int8(layer, features).isfinite().all()


def test_it_follows_a_change_of_weights_and_can_be_copied():
    layer, features = make_layer_and_features()
    run_int8(layer, features)
    layer.weight.data *= 3
    assert compute_relative_error(layer, features) < 0.04
    assert torch.equal(run_int8(copy.deepcopy(layer), features), run_int8(layer, features))


@pytest.mark.parametrize("change", [{"padding_mode": "reflect"}, {"padding": (2, 2)}])
def test_a_layer_that_a_plugin_has_padded_otherwise_stays_exact(change):
    layer, features = make_layer_and_features()
    vars(layer).update(change)
    assert torch.equal(run_int8(layer, features), layer(features))


def test_other_threads_keep_their_precision():
    layer, features = make_layer_and_features()
    outputs = []
    with enable_int8(True):
        thread = threading.Thread(target=lambda: outputs.append(layer(features)))
        thread.start()
        thread.join()
    assert torch.equal(outputs[0], layer(features))


@pytest.mark.parametrize("name", ["dcadif-small", "fedr-small"])
@pytest.mark.parametrize("content", ["painted", "even", "dark"])
def test_a_fill_agrees_with_float32_as_promised(name, content, image, mask):
    source = {"painted": image, "even": np.full_like(image, 180), "dark": image // 8}[content]
    for texture, tolerance in [(0, 1), (1, 4)]:
        expected, actual = (
            mi.restore(source, mask, name, precision=precision, texture=texture, device="cpu").image
            for precision in ("float32", "int8")
        )
        assert compute_hole_rmse(expected, actual, mask) < tolerance
    assert content == "even" or not np.array_equal(expected, actual)


@pytest.mark.parametrize("steps", [1, 4])
def test_a_fill_along_lines_agrees_with_float32_as_promised(steps, image, mask):
    options = {"lines": Lines().oracle(image, mask), "steps": steps, "texture": 0}
    expected, actual = (
        mi.restore(image, mask, precision=precision, device="cpu", **options).image
        for precision in ("float32", "int8")
    )
    assert 0 < compute_hole_rmse(expected, actual, mask) < 2


def test_it_is_refused_where_it_cannot_run_and_replayed_in_float32(
    image, mask, tmp_path, monkeypatch
):
    with pytest.raises(mi.InputError, match="compile=False"):
        mi.restore(image, mask, precision="int8", compile=True, device="cpu")
    mi.restore(image, mask, precision="int8", device="cpu").save(tmp_path / "a.png")
    record = tmp_path / "a.png.record.json"
    assert json.loads(record.read_text())["settings"]["precision"] == "int8"
    assert mi.replay(record, image=image, mask=mask).exact
    for module in (hardware, policy):
        monkeypatch.setattr(
            module, "detect_hardware", lambda _: hardware.Hardware(CPU, "arm", False)
        )
    with pytest.raises(mi.InputError, match="needs an x86 CPU"):
        mi.restore(image, mask, precision="int8", device="cpu")
    assert "precision was 'int8', and is 'float32'" in str(
        mi.replay(record, image=image, mask=mask)
    )
