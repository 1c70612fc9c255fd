"""Comparison of file names that were written on different operating systems."""

import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path


def normalize_name(name: str) -> str:
    """Returns `name` case-folded and in Unicode normalization form C."""
    return unicodedata.normalize("NFC", name).casefold()


def _score_match(stored_name: str, path: Path) -> tuple[int, bool]:
    """Counts the equal trailing components, ignoring suffixes, and compares the suffixes."""
    *stored_directories, stored_file = re.split(r"[\\/]", normalize_name(stored_name))
    *directories, file_name = map(normalize_name, path.absolute().parts)
    if Path(file_name).stem not in (stored_file, stored_file.rpartition(".")[0]):
        return 0, False
    component_count = 1
    for stored, actual in zip(stored_directories[::-1], directories[::-1], strict=False):
        if stored != actual:
            break
        component_count += 1
    return component_count, stored_file == file_name


def find_best_matches(pairs: Sequence[tuple[str, Path]]) -> list[int]:
    """Finds the pairs in which a stored image name best matches a path.

    The stems must be equal. More equal trailing directories win, then an equal suffix.

    Args:
        pairs: Each is a name from an annotation file, with either path separator, and a path.

    Returns:
        The indices of the best pairs: none if no stems are equal, several on a tie.
    """
    scores = [_score_match(*pair) for pair in pairs]
    best_score = max(scores, default=(0, False))
    return [index for index, score in enumerate(scores) if score == best_score and score[0]]
