"""Downloads and uploads model directories on the Hugging Face Hub."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypedDict

from muralinpaint.errors import ModelError, MuralError, OutputError, summarize_error
from muralinpaint.zoo.cards import is_replaceable
from muralinpaint.zoo.manifest import (
    CARD_FILENAME,
    MANIFEST_FILENAME,
    WEIGHTS_FILENAME,
    read_manifest,
)


class HubOptions(TypedDict, total=False):
    """As in huggingface_hub, which also reads HF_TOKEN, HF_HOME and HF_HUB_OFFLINE."""

    revision: str | None
    token: str | bool | None
    cache_dir: str | os.PathLike[str] | None
    local_files_only: bool


@contextmanager
def _convert_hub_errors(error_class: type[MuralError], action: str) -> Iterator[None]:
    from huggingface_hub import errors

    causes = {
        errors.GatedRepoError: "it is gated, and this token has no access",
        errors.RepositoryNotFoundError: "it does not exist, or needs a token that has access",
        errors.RevisionNotFoundError: "it has no such revision",
        errors.LocalEntryNotFoundError: "it is not in the cache, and the Hub is unreachable",
        errors.EntryNotFoundError: f"it lacks {MANIFEST_FILENAME} or {WEIGHTS_FILENAME}",
    }
    try:
        yield
    except MuralError:
        raise
    except Exception as error:  # the client, its transport and the disk raise unrelated types
        matches = (cause for each, cause in causes.items() if isinstance(error, each))
        raise error_class(f"Cannot {action}: {next(matches, summarize_error(error))}.") from error


def download_model(repo_id: str, options: HubOptions) -> Path:
    """Downloads only a model's manifest and weights, and returns their cache directory."""
    from huggingface_hub import hf_hub_download

    settings: dict[str, Any] = dict(options)
    with _convert_hub_errors(
        ModelError, f"load {repo_id!r}, which is not a local directory, from the Hub"
    ):
        directory = Path(hf_hub_download(repo_id, MANIFEST_FILENAME, **settings)).parent
        read_manifest(directory).check_plugins(repo_id)
        # By commit, so that both files are of one revision even during a concurrent push.
        hf_hub_download(repo_id, WEIGHTS_FILENAME, **{**settings, "revision": directory.name})
    return directory


def upload_model(
    directory: Path,
    repo_id: str,
    private: bool | None,
    revision: str | None,
    token: str | bool | None,
    message: str,
) -> tuple[str, str]:
    """Commits a model directory, and returns the repository's full id and the commit hash."""
    from huggingface_hub import HfApi

    hub = HfApi(token=token)
    with _convert_hub_errors(OutputError, f"push to {repo_id!r}"):
        full_id = hub.create_repo(repo_id, private=private is not False, exist_ok=True).repo_id
        if private is not None and hub.model_info(full_id).private != private:
            visibility = "public" if private else "private"
            raise OutputError(
                f"Cannot push to {full_id!r} as asked: it exists, and is {visibility}."
            )
        if revision:
            hub.create_branch(full_id, branch=revision, exist_ok=True)
        has_user_card = hub.file_exists(
            full_id, CARD_FILENAME, revision=revision
        ) and not is_replaceable(
            Path(hub.hf_hub_download(full_id, CARD_FILENAME, revision=revision))
        )
        commit = hub.upload_folder(
            repo_id=full_id,
            folder_path=directory,
            revision=revision,
            commit_message=message,
            allow_patterns=[
                MANIFEST_FILENAME,
                WEIGHTS_FILENAME,
                *([] if has_user_card else [CARD_FILENAME]),
            ],
        )
    return full_id, commit.oid
