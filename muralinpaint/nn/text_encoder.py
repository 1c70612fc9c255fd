"""A frozen text encoder, which is downloaded on first use."""

from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any

import torch
from torch import Tensor

from muralinpaint.errors import InputError
from muralinpaint.nn.pretrained import active_hub_options, guard_model_loading, load_component
from muralinpaint.runtime.global_state import use_float32_inference


def make_text_embedder(tokenizer: Any, encoder: Any, padded: bool) -> Callable[[str], Tensor]:
    """Returns a map from text to float32 (tokens, width) on the CPU, optionally `padded`."""

    @lru_cache(maxsize=256 if padded else 4096)
    def embed(text: str) -> Tensor:
        # Outside inference mode, so that training can use an embedding that inference cached.
        with torch.inference_mode(False), use_float32_inference():
            ids = tokenizer(
                text, padding="max_length" if padded else False, verbose=False
            ).input_ids
            if len(ids) > tokenizer.model_max_length:
                raise InputError(
                    f"The prompt has {len(ids)} tokens; the limit is {tokenizer.model_max_length}."
                )
            return encoder(torch.tensor([ids])).last_hidden_state[0].float()

    return embed


@cache
def load_text_encoder(source: str) -> Callable[[str], Tensor]:
    """Loads a Hub id or a directory in transformers' layout, and returns its embedder."""
    from transformers import AutoModel, AutoTokenizer

    hub_options = {"trust_remote_code": False, **active_hub_options.get()}
    with guard_model_loading(source):
        tokenizer = AutoTokenizer.from_pretrained(source, **hub_options)
        encoder = load_component(AutoModel, source, trust_remote_code=False)
    return make_text_embedder(tokenizer, encoder, padded=False)
