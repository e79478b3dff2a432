"""Find the examples that `eval` scores, and check them against the run's own data."""

import contextlib
import logging
from collections.abc import Iterator

from rnnlab.checkpoint.schema import Checkpoint
from rnnlab.data.examples import Examples
from rnnlab.data.seen_inputs import SeenInputs
from rnnlab.data.sources.downloads import forbid_downloads
from rnnlab.data.splitting import warn_about_overlap
from rnnlab.errors import InputError
from rnnlab.tasks.base import AnyTask

_MIN_LINE_LENGTH = 40  # characters; shorter lines recur in unrelated texts

logger = logging.getLogger(__name__)


def load_run_split(task: AnyTask, split: str, checkpoint: Checkpoint) -> Examples:
    """Return the run's own `split`, if the data still has the fingerprint in its `checkpoint`."""
    trained_test_max = checkpoint.config["task"]["test_max"]
    trained_task = type(task)(task.config.with_values({"task.test_max": trained_test_max}), task.preprocessor)
    try:
        examples = trained_task.loader.load_splits().by_name[split]
    except InputError as error:
        raise InputError(f"The run's data can't be read again. {error} Or score a file, with path=.") from error
    if split != "train":
        examples = SeenInputs(checkpoint.preprocessor.get("inherited_inputs", "")).select_unseen(examples)
    if checkpoint.fingerprints.get(split) not in (None, examples.compute_fingerprint()):
        raise InputError(
            f"The data has changed since training, so its {split} split is no longer the run's. "
            "Restore it, or score a file with path=."
        )
    if not len(examples):
        raise InputError("This run has no validation split: it trained on those examples. Use split=test, or path=.")
    return examples if task.config.task.test_max == trained_test_max else task.loader.load_splits().by_name[split]


def warn_of_overlap(task: AnyTask, examples: Examples) -> None:
    """Warn if the run's data is on this machine, and the model trained or was selected on some of `examples`."""
    if task.config.task.kind == "forecast":  # it scores only the rows after those that it was trained on
        return
    try:
        with forbid_downloads(), _suppress_log():
            splits = task.loader.load_splits()
    except InputError:
        logger.info("The run's data is not available, so this file was not checked for overlap with it.")
        return
    for name, run_examples in (("training", splits.train), ("validation", splits.val)):
        if task.config.task.kind == "language":
            _warn_about_text_overlap(run_examples.texts[0], name, examples.texts[0])
        elif len(run_examples):
            warn_about_overlap(run_examples, name, {"evaluated": examples})


def _warn_about_text_overlap(run_text: str, split_name: str, text: str) -> None:
    lines = [line for line in text.split("\n") if len(line) >= _MIN_LINE_LENGTH]
    if count := sum(map(set(run_text.split("\n")).__contains__, lines)):
        logger.warning(f"{count:,} of the {len(lines):,} long lines are also in the {split_name} data.")
    elif text[:1000] in run_text:
        logger.warning(f"The evaluated text, or at least its beginning, is also in the {split_name} data.")


@contextlib.contextmanager
def _suppress_log() -> Iterator[None]:
    """Keep the messages about reading the run's data from seeming to be about the evaluated file."""
    package_logger = logging.getLogger("rnnlab")
    level = package_logger.level
    package_logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        package_logger.setLevel(level)
