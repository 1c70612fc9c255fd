"""Digests of weights and code, which detect that a model has changed."""

from collections.abc import Mapping
from hashlib import sha256
from itertools import groupby
from types import CodeType
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn

from muralinpaint.runtime.tensor_cache import get_tensor_version

_digest_cache: WeakKeyDictionary[nn.Module, tuple[object, str]] = WeakKeyDictionary()


def compute_weights_digest(weights: Mapping[str, Tensor]) -> str:
    """Returns a SHA-256 that is the same on any device, and in any dtype that is lossless."""
    digest = sha256()
    for name in sorted(name for name in weights if not weights[name].is_meta):  # offloaded
        digest.update(weights[name].float().contiguous().numpy(force=True).data)
    return digest.hexdigest()


def compute_module_digest(module: nn.Module) -> str:
    """Returns the digest of its weights. It is cached, since hashing is as slow as inference."""
    weights = [weight for weight in module.parameters() if not weight.is_meta]
    with torch.inference_mode():
        groups = groupby(weights, lambda weight: weight.device)
        sums = [torch.stack([weight.sum() for weight in group]).tolist() for _, group in groups]
    cache_key = [get_tensor_version(weight) for weight in weights], sums
    if module not in _digest_cache or _digest_cache[module][0] != cache_key:
        _digest_cache[module] = cache_key, compute_weights_digest(module.state_dict())
    return _digest_cache[module][1]


def compute_code_digest(component: Any) -> str:
    """Returns the digest of a function's or class's bytecode; a notebook has no source file."""
    members = vars(component).values() if isinstance(component, type) else [component]
    codes, fields = [each.__code__ for each in members if hasattr(each, "__code__")], []
    while codes:
        code = codes.pop()
        codes += [each for each in code.co_consts if isinstance(each, CodeType)]
        constants = [each for each in code.co_consts if not isinstance(each, CodeType | frozenset)]
        fields.append((code.co_code, code.co_names, constants))
    return sha256(repr(fields).encode()).hexdigest()
