"""A trained model, from its checkpoint alone."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, cast, overload

import torch

from rnnlab.backends.registry import select_backend, select_device
from rnnlab.checkpoint.io import load_checkpoint
from rnnlab.checkpoint.restore import require_unchanged_cell, restore_config
from rnnlab.checkpoint.schema import Checkpoint
from rnnlab.config.keys import create_section, split_override
from rnnlab.config.options import FILE_KEYS, EvalOptions, SamplingOptions, check_use_keys
from rnnlab.config.schema import Config, FileConfig
from rnnlab.data.examples import Record
from rnnlab.errors import InputError
from rnnlab.inference import inspection
from rnnlab.inference.evaluation import load_run_split, warn_of_overlap
from rnnlab.models.layers import prepare_model
from rnnlab.models.sequence import SequenceModel
from rnnlab.reporting.figures import Figure
from rnnlab.runs.discovery import find_checkpoint
from rnnlab.runs.output_files import create_output_file, list_model_files
from rnnlab.tasks.initialization import restore_model
from rnnlab.tasks.language import LanguageModelingTask
from rnnlab.tasks.registry import restore_task
from rnnlab.tasks.results import Metrics, Prediction
from rnnlab.training.distributed import limit_threads
from rnnlab.utils.extras import require_extra
from rnnlab.utils.filesystem import expand_user_path
from rnnlab.utils.typing import PathLike

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd
    from numpy.typing import NDArray


_MAX_CHUNK_RECORDS = 8192
_MAX_CHUNK_SIZE = 4_000_000  # characters or numbers
# The keys that describe the machine of training, with their values for any other machine.
_MACHINE_DEFAULTS = {
    "model.engine": "auto",
    "trainer.device": "auto",
    "trainer.threads": None,
    "trainer.precision": "fp32",
}


@dataclass(frozen=True)
class Evaluation:
    metrics: Metrics
    baseline: dict[str, str | float]
    exhibits: list[Figure]
    components: dict[str, Metrics]  # an ensemble's `network` and `svm`
    confidence_interval: tuple[float, float] | None  # of the primary metric, at 95%


class Predictor:
    """What `rnnlab.load` returns. Each of `overrides` is `key=value`, for a key in `options.USE_KEYS`."""

    def __init__(self, ckpt: PathLike, overrides: Sequence[str] = ()) -> None:
        values = dict(map(split_override, overrides))
        check_use_keys(values)
        file_values = {name.removeprefix("task."): values.pop(name) for name in FILE_KEYS if name in values}
        path = find_checkpoint(ckpt)
        checkpoint = load_checkpoint(path)
        config = restore_config(checkpoint, path, _MACHINE_DEFAULTS | values)
        self.__setstate__((path, config, create_section(FileConfig, file_values), checkpoint))

    def __getstate__(self) -> tuple[Path, Config, FileConfig, Checkpoint]:
        """Return the contents of the checkpoint in place of the model, whose compiled kernels can't be pickled."""
        has_refit = self.model is not self._scored_model
        checkpoint = replace(
            self._metadata,
            weights=_get_cpu_weights(self._scored_model),
            refit_weights=_get_cpu_weights(self.model) if has_refit else {},
        )
        return self.path, self.config, self._file_options, checkpoint

    def __setstate__(self, state: tuple[Path, Config, FileConfig, Checkpoint]) -> None:
        self.path, self.config, self._file_options, checkpoint = state
        require_unchanged_cell(checkpoint, self.config)
        self._metadata = replace(checkpoint, weights={}, refit_weights={}, training=None)
        self.task = restore_task(self.config, checkpoint.preprocessor)
        self.device = select_device(self.config)
        self._scored_model = self._restore_model(checkpoint.weights)  # has not trained on the held-out splits
        self.model = self._restore_model(checkpoint.refit_weights) if checkpoint.refit_weights else self._scored_model

    def _restore_model(self, weights: Mapping[str, torch.Tensor]) -> torch.nn.Module:
        model: torch.nn.Module = restore_model(self.task, weights).eval()
        prepare_model(model, self.device, select_backend(self.config.model, self.device))
        return model

    def evaluate(self, split: str = "test", path: PathLike | None = None) -> Evaluation:
        """Score one `split` of the run's own data, or the file at `path`."""
        create_section(EvalOptions, {"split": split})
        if path is None:
            examples = load_run_split(self.task, split, self._metadata)
        else:
            examples = self.task.loader.read_examples(expand_user_path(path), self._file_options)
            warn_of_overlap(self.task, examples)
        data = self.task.preprocessor.transform(examples).to(self.device)
        with torch.no_grad(), limit_threads(self.config.trainer.threads):
            scores = self.task.evaluate(self._scored_model, data)
            return Evaluation(
                metrics=scores.metrics,
                baseline=self.task.evaluate_baseline(data).to_dict(),
                exhibits=scores.create_figures(),
                components=scores.components,
                confidence_interval=scores.compute_confidence_interval(),
            )

    @overload
    def predict(self, inputs: "pd.DataFrame", batch_size: int | None = None) -> "pd.DataFrame": ...

    @overload
    def predict(
        self,
        inputs: "Sequence[object] | Iterator[object] | NDArray[np.generic] | pd.Series",
        batch_size: int | None = None,
    ) -> list[Prediction]: ...

    def predict(self, inputs: Iterable[object], batch_size: int | None = None) -> "list[Prediction] | pd.DataFrame":
        """Return one prediction for each input: a text, an array, or the path of an image, recording or series.

        A DataFrame is read as a file's table is, and gives a DataFrame.
        """
        if hasattr(inputs, "columns"):
            return self._predict_frame(inputs, batch_size)
        if isinstance(inputs, str | Mapping) or not isinstance(inputs, Iterable):
            raise InputError("predict takes a list of inputs, as in predict([text]), or a DataFrame.")
        return [
            prediction for _, prediction in self.predict_records((Record(input, {}) for input in inputs), batch_size)
        ]

    def _predict_frame(self, frame: object, batch_size: int | None) -> "pd.DataFrame":
        import pandas as pd

        from rnnlab.data.series import SeriesTable
        from rnnlab.inference.frames import create_prediction_frame
        from rnnlab.tasks.forecast.base import BaseForecastTask

        if not isinstance(frame, pd.DataFrame):
            raise InputError(f"predict takes a pandas DataFrame, not {type(frame).__name__}. Convert it.")
        records = self.task.loader.read_records(frame, self._file_options)
        if isinstance(self.task, BaseForecastTask):
            with torch.inference_mode(), limit_threads(self.config.trainer.threads):
                return self.task.predict_frame(self.model, cast(SeriesTable, next(records).input))
        pairs = list(self.predict_records(records, batch_size))
        return create_prediction_frame(frame, pairs, len(pairs) != len(frame), self.task.preprocessor.schema)

    def read(self, path: PathLike) -> Iterator[Record]:
        """Yield the inputs in the file at `path`, each with the other columns of its row."""
        return self.task.loader.read_records(expand_user_path(path), self._file_options)

    def predict_records(
        self, records: Iterable[Record], batch_size: int | None = None
    ) -> Iterator[tuple[Record, Prediction]]:
        """Yield each of `records` with its prediction, in memory that doesn't depend on their number."""
        for chunk in _iterate_chunks(records):
            with torch.inference_mode(), limit_threads(self.config.trainer.threads):
                predictions = self.task.predict(self.model, [record.input for record in chunk], batch_size)
            yield from zip(chunk, predictions, strict=True)

    def generate(self, prompt: str = "", **sampling: float | None) -> str:
        """Return `prompt` and its continuation. Takes `length`, `temperature`, `top_k`, `top_p` and `seed`."""
        return "".join(self.stream(prompt, **sampling))

    def stream(self, prompt: str = "", **sampling: float | None) -> Iterator[str]:
        """Yield the text of `generate`, a token at a time."""
        if not isinstance(self.task, LanguageModelingTask):
            raise InputError(
                f"Only a language model generates, and this is a {self.config.task.kind} model. Use predict."
            )
        assert isinstance(self.model, SequenceModel)
        with limit_threads(self.config.trainer.threads):
            yield from self.task.generate(self.model, replace(create_section(SamplingOptions, sampling), prompt=prompt))

    def inspect(self, input: object, out: PathLike | None = None) -> list[Figure]:
        """Return figures of the model's states, gates and gradients on `input`. With `out`, also write a page."""
        figures = inspection.inspect_model(self.task, self.model, input)
        if out is not None:
            with create_output_file(out, (".html", ".htm"), list_model_files(self.path, self.config)) as path:
                inspection.write_inspection_page(path, self.config, input, figures)
        return figures

    def export(self, out: PathLike) -> None:
        """Write the ONNX file `out`, if it agrees with this model in onnxruntime."""
        with require_extra("onnx", "Exporting"):
            from rnnlab.export.writer import export_model
        with create_output_file(out, (".onnx",), [self.path]) as path:
            export_model(self.task, self.model, path)


def _get_cpu_weights(model: torch.nn.Module) -> dict[str, torch.Tensor]:
    return {name: tensor.cpu() for name, tensor in model.state_dict().items()}


def _iterate_chunks(records: Iterable[Record]) -> Iterator[list[Record]]:
    """Yield consecutive lists of `records`, each of bounded length and size."""
    chunk = []
    size = 0
    for record in records:
        chunk.append(record)
        size += len(record.input) if isinstance(record.input, str) else getattr(record.input, "size", 1)
        if len(chunk) == _MAX_CHUNK_RECORDS or size > _MAX_CHUNK_SIZE:
            yield chunk
            chunk = []
            size = 0
    if chunk:
        yield chunk
