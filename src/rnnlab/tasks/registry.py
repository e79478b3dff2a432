"""The class that implements each `task.kind`."""

import pkgutil

from rnnlab.config.schema import Config
from rnnlab.data.preprocessing.base import Preprocessor
from rnnlab.tasks.base import AnyTask
from rnnlab.utils.typing import JsonObject

_TASK_CLASSES = {  # by name, so that a command imports only the kind that it uses
    "classify": "rnnlab.tasks.classification:ClassificationTask",
    "regress": "rnnlab.tasks.regression:RegressionTask",
    "tag": "rnnlab.tasks.tagging:TaggingTask",
    "language": "rnnlab.tasks.language:LanguageModelingTask",
    "counting": "rnnlab.tasks.counting:CountingTask",
    "transduce": "rnnlab.tasks.transduction:TransductionTask",
    "forecast": "rnnlab.tasks.forecast.task:ForecastTask",
}
_FORMAT_1_FORECAST_CLASS = "rnnlab.tasks.forecast.format_1:Format1ForecastTask"


def get_task_class(kind: str, stored: JsonObject | None = None) -> type[AnyTask]:
    """Import and return the class for `kind`, and for the format of a checkpoint's `stored` preprocessor."""
    is_format_1_forecast = kind == "forecast" and stored is not None and "series" not in stored
    task_class: type[AnyTask] = pkgutil.resolve_name(
        _FORMAT_1_FORECAST_CLASS if is_format_1_forecast else _TASK_CLASSES[kind]
    )
    return task_class


def create_task(config: Config, preprocessor: Preprocessor) -> AnyTask:
    """Return the task of a resolved `config` with its fitted `preprocessor`."""
    stored = preprocessor.to_dict() if config.task.kind == "forecast" else None
    return get_task_class(config.task.kind, stored).create(config, preprocessor)


def restore_task(config: Config, stored: JsonObject) -> AnyTask:
    """Return the task of a checkpoint, from its `config` and its `stored` preprocessor."""
    task_class = get_task_class(config.task.kind, stored)
    return task_class.create(config, task_class.preprocessor_class.from_dict(stored, config))
