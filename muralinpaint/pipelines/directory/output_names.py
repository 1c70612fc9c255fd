"""Gives each image of a directory run an output name that no other file of the run has."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from muralinpaint.io.file_names import normalize_name
from muralinpaint.pipelines.directory.jobs import Job

_SIDECAR_ENDING = re.compile(r"\.(png|tiff?)\.(layer(\.fill|\.faded)?|uncertainty|candidate-\d+)$")


def _normalize_stem(stem: Path) -> str:
    return normalize_name(stem.as_posix())


def resolve_name_collisions(jobs: Sequence[Job]) -> list[Job]:
    """Returns the jobs, with the source's suffix kept in each stem that would collide.

    Beside a.jpg and a.tif, whose stems are already "a.jpg" and "a.tif", the stem of a.jpg.png
    becomes "a.jpg.png". So does that of a.png.layer.png beside a.png, whose layer has that name.
    """
    resolved = list(jobs)
    while True:
        stem_counts = Counter(_normalize_stem(job.stem) for job in resolved)
        previous = resolved.copy()
        for index, job in enumerate(resolved):
            stem = _normalize_stem(job.stem)
            owner, is_sidecar_name = _SIDECAR_ENDING.subn("", stem)
            if stem_counts[stem] > 1 or (is_sidecar_name and owner in stem_counts):
                resolved[index] = replace(job, stem=job.stem.with_name(job.image_path.name))
        if resolved == previous:
            return resolved
