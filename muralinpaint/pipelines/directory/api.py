"""Restores every image of a directory, and skips those whose output is up to date."""

import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Unpack

from tqdm.auto import tqdm

from muralinpaint.config import validate_and_call
from muralinpaint.errors import InputError, MuralError, summarize_error
from muralinpaint.guides.base import GuideKind
from muralinpaint.io.digests import compute_digest
from muralinpaint.io.encoding import choose_lossless_suffix
from muralinpaint.io.files import check_directory_writable, to_path
from muralinpaint.io.pairing import MASK_ROLES
from muralinpaint.options import (
    DEFAULT_MODEL,
    GUIDE_OPTIONS,
    Options,
    SidecarName,
    get_tqdm_disable,
)
from muralinpaint.pipelines.api import Model, resolve_pipeline
from muralinpaint.pipelines.base import Pipeline
from muralinpaint.pipelines.directory.distributed import join_process_group
from muralinpaint.pipelines.directory.existing_outputs import (
    find_verified_outputs,
    has_all_sidecars,
    is_from_other_image,
)
from muralinpaint.pipelines.directory.jobs import Job, plan_jobs
from muralinpaint.pipelines.directory.output_names import resolve_name_collisions
from muralinpaint.pipelines.directory.report import FolderReport, Outcome
from muralinpaint.registry import resolve_component
from muralinpaint.restoration.request import DAMAGE_MASK_OPTIONS, collect_guides, read_request
from muralinpaint.restoration.results.report_options import ReportOptions, validate_report_options
from muralinpaint.restoration.results.writer import (
    ResultTransaction,
    save_result,
    validate_sidecar_names,
)
from muralinpaint.version import __version__

DirectoryPath = str | os.PathLike[str]

_UNHASHED_OPTIONS = ("progress", "device", "batch", "compile")
"""They change a result only within the stated tolerance, so they do not invalidate it."""
_RETONING_ROLES = ("faded", "protect", "reference")


@dataclass(frozen=True)
class _JobRunner:
    """What all jobs share: the model, sources by role, and the other options."""

    pipeline: Pipeline
    sources: Mapping[str, Any]
    options: Mapping[str, Any]
    also: Sequence[SidecarName]
    report_options: Mapping[str, Any]
    digest: str

    def _run_job(self, job: Job) -> Outcome:
        paths = job.get_paired_files()
        previous = find_verified_outputs(job.stem)
        fingerprint = compute_digest([self.digest, job.image_path, paths]) if previous else None
        for output, record in previous.items():
            if record["made_from"] == fingerprint and has_all_sidecars(output, record):
                return Outcome(job.name, "skipped", output)
        sources, options, notes = self.sources, self.options, []
        if job.is_retone_only:  # what all images share for the fill does not apply to this one
            sources = {role: sources[role] for role in _RETONING_ROLES if role in sources}
            options = {key: options[key] for key in options if key not in DAMAGE_MASK_OPTIONS}
            notes.append("It has no damage mask, so nothing is filled.")
        guides = {**sources, **paths}
        masks = {role: guides.pop(role, None) for role in MASK_ROLES}
        mask = masks.pop("mask")
        request = read_request(job.image_path, mask, {**options, **masks, "guides": guides})
        output = job.stem.with_name(job.stem.name + choose_lossless_suffix(request.image))
        transaction = ResultTransaction(output, backup_unknown=True, warn=False)
        transaction.check_destinations([output])
        result = self.pipeline.run_request(request)
        # Equal to `fingerprint`, unless a file was modified between hashing and reading it.
        hashes = {role: entry.get("sha256") for role, entry in result.record["inputs"].items()}
        used = {role: hashes.get(role, path) for role, path in paths.items()}
        result.record["made_from"] = compute_digest([self.digest, hashes["image"], used])
        if is_from_other_image(output, job.image_path, hashes["image"]):
            transaction.ignore_checksums()
        save_result(result, output, self.also, transaction, self.report_options)
        if result.record.get("faded", {}).get("retoned_pixels") == 0:
            notes.append("No fading was found in its faded mask.")
        obsolete = [f"The earlier {path} is out of date." for path in previous.keys() - {output}]
        return Outcome(
            job.name, "restored", output, " ".join(notes + transaction.backup_messages + obsolete)
        )

    def __call__(self, job: Job) -> Outcome:
        try:
            return self._run_job(job)
        except Exception as error:  # one failure must not stop the other jobs
            prefix = "" if isinstance(error, MuralError) else f"{type(error).__name__}: "
            return Outcome(job.name, "failed", None, f"{prefix}{summarize_error(error)}.")


def _get_file_size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _split_sources(
    masks: DirectoryPath | None, options: Options
) -> tuple[dict[str, Path], dict[str, Any]]:
    """Returns by role the directories with a file for each image, and the sources for all."""
    paired, shared = dict[str, Path](), dict[str, Any]()
    mask_sources = {"mask": masks, "protect": options.get("protect"), "faded": options.get("faded")}
    for role, source in (collect_guides(options) | mask_sources).items():
        kind = GuideKind if role in MASK_ROLES else resolve_component("guides", role)
        if not isinstance(source, str | os.PathLike) or kind.is_text:
            shared |= {} if source is None else {role: source}
        elif not kind.searches_directory and to_path(source).is_dir():
            paired[role] = to_path(source)
        elif role in MASK_ROLES or os.path.exists(to_path(source)):  # noqa: PTH110
            shared[role] = to_path(source)
        else:
            shared[role] = source
    return paired, shared


def restore_folder(
    images: DirectoryPath,
    masks: DirectoryPath | None,
    output: DirectoryPath,
    model: Model = DEFAULT_MODEL,
    also: Sequence[SidecarName] = (),
    report: ReportOptions | None = None,
    **options: Unpack[Options],
) -> FolderReport:
    """Restores each image in and below a directory, and saves it losslessly.

    A rerun skips outputs that are up to date. An image that fails does not stop the others. Under
    `torchrun` or `accelerate launch` the processes divide the images.

    Args:
        images: The directory of images.
        masks: A directory of masks that are named like the images, or one file for all. It may be
            None with `faded`.
        output: The directory for the results.
        model: A zoo name, a model directory, a Hub id or a pipeline.
        also: The sidecars to write, as for `Result.save`.
        report: The options of each image's HTML report, as for `Result.save`.
        **options: Those of `restore`, except `picks`. Masks and guides may be directories too.

    Returns:
        Every image's outcome, in each process.

    Raises:
        InputError: A directory has no usable files, or an option does not apply.
        OutputError: `output` holds inputs or is not writable.
    """
    validated = validate_and_call(Options, options, "restore")
    sidecars = validate_sidecar_names(also, validated.get("samples") or 1)
    report_options = validate_report_options(report)
    if validated.get("picks"):
        raise InputError("The option 'picks' names losses of one image, not of a directory.")
    paired, shared = _split_sources(masks, validated)
    if masks is None and validated.get("faded") is None:
        raise InputError("The masks are missing: pass `masks`, `faded` or both.")
    jobs, ignored = plan_jobs(to_path(images), paired, to_path(output), shared)
    jobs = resolve_name_collisions(jobs)
    check_directory_writable(to_path(output))
    source_options = (*GUIDE_OPTIONS, *MASK_ROLES, "guides")
    job_options = {key: value for key, value in validated.items() if key not in source_options}
    settings = {
        k: v for k, v in job_options.items() if v is not None and k not in _UNHASHED_OPTIONS
    }
    input_digest = compute_digest([__version__, shared, settings, sidecars, report_options])
    pipeline, group = resolve_pipeline(model), join_process_group()
    pipeline.check_ready(*collect_guides(validated))
    if job_options.get("device") is None and pipeline.device is None and pipeline.kind != "wrapped":
        job_options["device"] = group.device
    model_state = (
        pipeline.get_identity(),
        pipeline.manifest.calibration,
        pipeline.get_default_options(),
    )
    digest = compute_digest([input_digest, *model_state])
    run_job = _JobRunner(pipeline, shared, job_options, sidecars, report_options, digest)

    # Round-robin by size, so that no process gets all the large images.
    jobs.sort(key=lambda job: -_get_file_size(job.image_path))
    local_jobs = sorted(jobs[group.rank :: group.world_size], key=lambda job: job.name)
    disable, rows = group.rank > 0 or get_tqdm_disable(validated.get("progress")), []
    for job in tqdm(local_jobs, unit="image", disable=disable):
        outcome = run_job(job)
        if outcome.message:
            tqdm.write(f"{job.name}: {outcome.message}", sys.stderr)
        rows.append([job.name, outcome.status, str(outcome.output or ""), outcome.message])
    outcomes = [
        Outcome(name, status, Path(path) if path else None, message)
        for name, status, path, message in sorted(group.all_gather(rows))
    ]
    return FolderReport(outcomes, ignored)
