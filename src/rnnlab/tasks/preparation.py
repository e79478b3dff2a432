"""Read, split and encode a task's data."""

import json
import logging
from dataclasses import asdict, dataclass, replace

from rnnlab.config.schema import Config, TaskConfig
from rnnlab.data.datasets import Dataset
from rnnlab.data.preprocessing.base import Preprocessor, Splits
from rnnlab.data.seen_inputs import SeenInputs
from rnnlab.tasks.registry import get_task_class, restore_task
from rnnlab.tasks.transfer import add_inherited_preprocessor, remove_inherited_inputs
from rnnlab.utils.typing import JsonObject

_KINDS_WITH_ROWS = ("classify", "regress", "tag", "transduce")

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class PreparedData:
    task_config: TaskConfig  # with the values that were inferred from the data
    preprocessor: Preprocessor
    datasets: dict[str, Dataset]  # without "val" if that split is empty
    fingerprints: dict[str, str]
    description: str


def load_splits(config: Config, stored: JsonObject | None = None) -> Splits:
    """Read the data of `config`; with a checkpoint's `stored` preprocessor, read it as training did."""
    if stored is not None:
        return restore_task(config, stored).loader.load_splits()
    return get_task_class(config.task.kind).loader_class(config.task).load_splits()


def prepare_data(config: Config, splits: Splits, stored: JsonObject | None = None) -> PreparedData:
    """Encode `splits` with a checkpoint's `stored` preprocessor, or else with one fitted on `splits.train`."""
    preprocessor_class = get_task_class(config.task.kind, stored).preprocessor_class
    if stored is None:
        if config.model.init_from:
            splits = add_inherited_preprocessor(config, splits)
        inherited_inputs = SeenInputs((splits.inherited or {}).get("seen_inputs", ""))
        preprocessor, train = preprocessor_class.fit_transform(config, splits)
        seen_inputs = inherited_inputs.add(splits.train) if config.task.kind in _KINDS_WITH_ROWS else SeenInputs()
    else:
        inherited_inputs, seen_inputs = (SeenInputs(stored.get(key, "")) for key in ("inherited_inputs", "seen_inputs"))
        preprocessor = preprocessor_class.from_dict(stored, config)
        train = preprocessor.transform_train(splits.train)
    preprocessor = replace(preprocessor, seen_inputs=seen_inputs, inherited_inputs=inherited_inputs)
    splits = remove_inherited_inputs(splits, inherited_inputs)
    datasets = {"train": train}
    if len(splits.val):
        datasets["val"] = preprocessor.transform(splits.val)
    datasets["test"] = preprocessor.transform(splits.test)
    val_size = datasets["val"].describe_size() if "val" in datasets else "none"
    sizes = f"{train.describe_size()} to train, {val_size} to validate, {datasets['test'].describe_size()} to test"
    if "val" not in datasets:
        logger.info("The data is too small to choose an epoch on a validation split, so the last epoch is kept.")
    return PreparedData(
        task_config=preprocessor.resolve_config(config.task),
        preprocessor=preprocessor,
        datasets=datasets,
        fingerprints={name: examples.compute_fingerprint() for name, examples in splits.by_name.items()},
        description=f"{config.task.name}: {sizes}. {preprocessor.describe(splits.train)}",
    )


def get_data_cache_key(config: Config) -> str:
    """Return a key that is equal for configs that prepare the same data."""
    return json.dumps(
        [
            asdict(config.task),
            config.model.spelling,
            config.model.may_infer_spelling,
            config.model.trigrams,
            config.model.allows_bigrams and config.model.bigrams,
            config.model.pretrained,
            config.model.init_from,
        ]
    )
