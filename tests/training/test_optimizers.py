import numpy as np
import timm.optim
import torch

from muralinpaint.training.optimizers import Muon


def test_muon_steps_along_the_orthogonalized_gradient():
    kernel = torch.nn.Parameter(torch.zeros(8, 4, 3, 3))
    kernel.grad = torch.randn(8, 4, 3, 3, generator=torch.Generator().manual_seed(0))
    optimizer = Muon([kernel], 0, torch.float32)
    optimizer.param_groups[0]["lr"] = 1 / (0.2 * 6)
    optimizer.step()
    left, _, right = np.linalg.svd(kernel.grad.flatten(1).numpy(), full_matrices=False)
    singular_values = -left.T @ kernel.detach().flatten(1).numpy() @ right.T
    np.testing.assert_allclose(singular_values, np.eye(8), atol=0.35)


def test_muon_matches_timm(seed_torch):
    shapes = [(8, 4, 3, 3), (8, 4, 3, 3), (32, 4, 2, 2)]
    actual, expected = ([torch.nn.Parameter(torch.ones(s) / 10) for s in shapes] for _ in range(2))
    optimizers = [
        Muon(actual, 0.5, torch.float32),
        timm.optim.Muon(expected, weight_decay=0.5, nesterov=True, ns_coefficients="original"),
    ]
    for _ in range(3):
        for first, second in zip(actual, expected, strict=True):
            first.grad = second.grad = torch.randn_like(first)
        for optimizer in optimizers:
            optimizer.param_groups[0]["lr"] = 0.1
            optimizer.step()
    torch.testing.assert_close(actual, expected, atol=4e-3, rtol=0)  # timm rounds to bfloat16
