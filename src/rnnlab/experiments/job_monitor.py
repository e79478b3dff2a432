"""Show a sweep's progress, whichever process or machine runs its jobs.

A job reports its end with an empty file. Polling result.json would keep Windows from replacing it.
"""

import contextlib
import logging
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path

from rnnlab.runs.result import Status
from rnnlab.utils import progress

_POLL_SECONDS = 0.25

logger = logging.getLogger(__name__)


@contextlib.contextmanager
def monitor_jobs(sweep_directory: Path, job_count: int) -> Iterator[Path]:
    """Yield the directory for `report_job_end`, and log each job that reports there."""
    stop_event = threading.Event()

    def poll_events(events_directory: Path, advance: progress.Advance) -> None:
        ended_count = 0
        is_stopping = False
        while not is_stopping:
            is_stopping = stop_event.wait(_POLL_SECONDS)
            for event in sorted(events_directory.iterdir()):
                with contextlib.suppress(OSError):  # on Windows, while the job has it open: retry at the next poll
                    event.unlink()
                    ended_count += 1
                    advance(1)
                    logger.info(f"Job {ended_count}/{job_count} {event.suffix[1:]}: {event.stem}")

    with (
        tempfile.TemporaryDirectory(prefix=".events-", dir=sweep_directory) as name,
        progress.create_bar("sweep", job_count, "job") as advance,
    ):
        thread = threading.Thread(target=poll_events, args=(Path(name), advance), daemon=True)
        thread.start()
        try:
            yield Path(name).absolute()
        finally:
            stop_event.set()
            thread.join()


def report_job_end(events_directory: Path, job_directory: Path, status: Status) -> None:
    with contextlib.suppress(OSError):  # the sweep's process may be gone, while a cluster runs its jobs
        (events_directory / f"{job_directory.name}.{status}").touch()
