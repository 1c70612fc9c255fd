"""The grammar of the built-in training captions: one or two pigment names in a fixed phrasing."""

import re
import unicodedata

from muralinpaint.errors import InputError
from muralinpaint.features.pigments import PIGMENTS

PHRASINGS = ("{}", "{}", "{}", "{} paint", "a {} robe", "a wall painting in {}", "it was {}")
"""Training samples from these uniformly, so the bare names are the most frequent."""

_SPELLINGS = {"gray": "grey", "ocher": "ochre", "an": "a", "the": "a", "bluegreen": "blue green"}
_PIGMENT_BY_SYNONYM = {synonym: name for name, (synonym, _) in PIGMENTS.items()}
_NAME_BY_WORDS = {
    **{name.replace("-", " "): name for name in (*PIGMENTS, *_PIGMENT_BY_SYNONYM)},
    "azurite": "azurite blue",
    "malachite": "malachite green",
    "cinnabar": "cinnabar red",
}


def _normalize_words(text: str) -> str:
    """Returns lowercase words in the captions' spelling, with "and" for each list separator."""
    text = unicodedata.normalize("NFKC", text).casefold()
    words = re.findall(r"[^\W_]+", re.sub(r"[,;&+/]", " and ", text))
    text = " ".join(_SPELLINGS.get(word, word) for word in words)
    return re.sub(r"\b(and )+", "and ", text).removesuffix(" and")


def normalize_pigment_prompt(prompt: str) -> str:
    """Rewrites a prompt as the training caption that it is a variant of.

    Args:
        prompt: One or two pigment names or synonyms in one of `PHRASINGS`. Case, punctuation and
            American or British spelling do not matter.

    Returns:
        The caption; `prompt` itself if it already is one.

    Raises:
        InputError: `prompt` is no such caption. The message lists the vocabulary.
    """
    if not prompt:  # a sample without a prompt
        return prompt
    text = _normalize_words(prompt)
    for phrasing in PHRASINGS:
        pattern = re.sub(r"^a ", "(?:a )?", phrasing).format("(.+)")
        parts = match[1].split(" and ") if (match := re.fullmatch(pattern, text)) else []
        if 1 <= len(parts) <= 2 and all(part in _NAME_BY_WORDS for part in parts):
            names = [_NAME_BY_WORDS[part] for part in parts]
            if any(name in PIGMENTS for name in names):  # no caption mixes names with synonyms
                names = [_PIGMENT_BY_SYNONYM.get(name, name) for name in names]
            return phrasing.format(" and ".join(dict.fromkeys(names)))
    vocabulary = ", ".join(f"{name} ({synonym})" for name, (synonym, _) in PIGMENTS.items())
    raise InputError(
        f"This model cannot follow the prompt {prompt!r}: it understands only one or two colors, "
        f"such as 'red ochre' or 'blue and white', from: {vocabulary}. To restore a figure, pass "
        "a reference; for free text, use the model 'fedr'."
    )
