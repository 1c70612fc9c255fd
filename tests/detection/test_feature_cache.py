import os

import numpy as np
import platformdirs
import pytest
import torch

from muralinpaint.detection import feature_cache
from muralinpaint.detection.feature_cache import FeatureCache

CPU = torch.device("cpu")


@pytest.fixture(autouse=True)
def directory(monkeypatch, tmp_path):
    monkeypatch.setattr(platformdirs, "user_cache_path", lambda _: tmp_path)
    return tmp_path / "detection"


def is_hit(value, cache=None, model_key="model"):
    """Requests the features of a flat image, and checks that they are rounded to float16."""
    features, misses = torch.full((500,), value + 0.1), []

    def compute_features():
        misses.append(value)
        return {"features": features}

    rgb = np.full((2, 2, 3), value, np.uint8)
    result = (cache or FeatureCache(CPU)).get_features(model_key, rgb, compute_features)
    assert torch.equal(result["features"], features.half().float())
    return not misses


def test_entries_persist_and_depend_on_the_pixels_and_the_model():
    assert [is_hit(1), is_hit(1), is_hit(2)] == [False, True, False]
    assert not is_hit(1, model_key="other")


def test_the_least_recently_used_file_is_evicted(monkeypatch, directory):
    monkeypatch.setattr(feature_cache, "MAX_DISK_BYTES", 2500)
    assert not is_hit(1) and not is_hit(2)
    for path in directory.iterdir():
        os.utime(path, (0, 0))
    assert is_hit(1) and not is_hit(3)
    assert len(list(directory.iterdir())) == 2
    assert is_hit(1) and is_hit(3) and not is_hit(2)


def test_a_truncated_entry_is_replaced(directory):
    is_hit(1)
    next(directory.iterdir()).write_bytes(b"truncated")
    assert [is_hit(1), is_hit(1)] == [False, True]


def test_memory_is_bounded_and_works_with_no_disk_cache(monkeypatch, directory):
    monkeypatch.setattr(feature_cache, "MAX_MEMORY_BYTES", 2000)
    directory.write_text("not a directory")
    cache = FeatureCache(CPU)
    hits = [is_hit(value, cache) for value in (1, 2, 1, 3, 1, 2)]
    assert hits == [False, False, True, False, True, False]
