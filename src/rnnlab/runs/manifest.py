"""sweep.json: what a sweep was asked to do."""

from pathlib import Path
from typing import TypedDict, cast

from rnnlab.runs.directory import SWEEP_FILE, read_mapping
from rnnlab.utils.filesystem import write_text_atomically
from rnnlab.utils.serialization import dump_json
from rnnlab.utils.typing import JsonObject


class SweepManifest(TypedDict, total=False):
    """Sweeps of format 1 have only `overrides`."""

    overrides: list[str]
    jobs: dict[str, dict[str, str]]  # each job's swept keys and their values, by directory name
    changes: dict[str, str]  # the keys given on resuming, until every job has finished with them
    search: JsonObject  # the state of `rnnlab tune`


def read_manifest(directory: Path) -> SweepManifest:
    """Return the manifest in `directory`; it is empty if that is not a sweep."""
    path = directory / SWEEP_FILE
    return cast(SweepManifest, read_mapping(path)) if path.exists() else {}


def write_manifest(directory: Path, manifest: SweepManifest) -> None:
    write_text_atomically(directory / SWEEP_FILE, dump_json(manifest, indent=2) + "\n")
