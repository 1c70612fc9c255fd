"""Library calls leave the caller's generator unchanged, in every thread."""

import threading
from concurrent.futures import ThreadPoolExecutor

import torch
from support import TINY_CONFIG, TINY_PAPER_CONFIG

import muralinpaint as mi
from muralinpaint.runtime.random_state import isolate_construction


def draw_samples():
    layer = torch.nn.Linear(3, 2)
    return [
        layer.weight,
        torch.nn.init.trunc_normal_(torch.empty(4)),
        torch.nn.init.orthogonal_(torch.empty(3, 3)),
        torch.randn_like(layer.bias),
        torch.randint(9, (3,)),
        torch.randperm(5),
        torch.empty(3).uniform_(),
        torch.full((9,), 0.5).bernoulli(),
    ]


def test_private_generator_equals_a_seeded_global_generator():
    torch.manual_seed(7)
    expected, state = draw_samples(), torch.get_rng_state()
    with isolate_construction(7):
        actual = draw_samples()
    assert all(map(torch.equal, actual, expected, strict=True))
    assert torch.equal(torch.get_rng_state(), state)


def test_building_models_does_not_disturb_a_thread_that_draws():
    torch.manual_seed(5)
    reference = torch.Generator().manual_seed(5)
    with ThreadPoolExecutor(2) as pool:
        futures = [
            pool.submit(mi.DCADifPipeline(**c).build_model)
            for c in (TINY_CONFIG, TINY_PAPER_CONFIG) * 2
        ]
        while not all(future.done() for future in futures):
            assert torch.rand(1) == torch.rand(1, generator=reference)
            threading.Event().wait(0.002)
    first, second = (futures[index].result().state_dict().values() for index in (0, 2))
    assert all(map(torch.equal, first, second, strict=True))
    assert torch.equal(torch.get_rng_state(), reference.get_state())


def test_wrapped_functions_in_threads_are_seeded_and_restore_the_generator(image, mask):
    def inpaint(tile, _):
        threading.Event().wait(0.01)
        return torch.rand(3, *tile.shape[:2])

    pipeline, state = mi.wrap(inpaint), torch.get_rng_state()
    with ThreadPoolExecutor(4) as pool:
        records = list(pool.map(lambda _: pipeline(image, mask).record, range(4)))
    assert len({record["fill_sha256"] for record in records}) == 1
    assert torch.equal(torch.get_rng_state(), state)
