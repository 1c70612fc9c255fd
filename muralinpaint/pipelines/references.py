"""`find_references`, which searches a directory for reference images."""

import os
from typing import Unpack

from muralinpaint.config import validate_and_call
from muralinpaint.errors import InputError
from muralinpaint.io.files import to_path
from muralinpaint.io.pictures import ImageSource
from muralinpaint.options import MaskOptions
from muralinpaint.references.search import Match, rank
from muralinpaint.restoration.overview import build_overview
from muralinpaint.restoration.request import read_request
from muralinpaint.restoration.tile_source import make_tile_source
from muralinpaint.runtime.global_state import use_cpu_default_device


def find_references(
    image: ImageSource,
    mask: ImageSource,
    folder: str | os.PathLike[str],
    **marking: Unpack[MaskOptions],
) -> list[Match]:
    """Ranks the images in and below a directory as references for this damage.

    Each file's descriptor is cached, so later searches are faster.

    Args:
        image: The damaged image.
        mask: Its damage mask.
        folder: The directory to search.
        **marking: The options that control how `mask` is read, as in `restore`.

    Returns:
        One match per image, best first, with its `path`, whether it `aligned`, its `score`, and
        that score's terms `structure`, `texture` and `colour`. Images of the same mural come first.

    Raises:
        InputError: The mask is empty, or `folder` has no readable image other than the inputs.
    """
    request = read_request(image, mask, validate_and_call(MaskOptions, marking, "find_references"))
    with use_cpu_default_device():
        damage_overview = build_overview(make_tile_source(request.image, request.mask))
        if damage_overview is None:
            raise InputError("The mask is empty, expected damage to find a reference for.")
        return rank(damage_overview, to_path(folder), list(request.inputs))
