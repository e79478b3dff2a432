"""Build the ONNX model, verify it in onnxruntime, and write it."""

import copy
import json
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import torch

from rnnlab.backends.registry import get_backend
from rnnlab.errors import InputError, RunError
from rnnlab.export.base import Exporter
from rnnlab.export.forecast import create_forecast_exporter
from rnnlab.export.graph import GraphBuilder
from rnnlab.export.sequences import LanguageModelExporter, SequenceExporter
from rnnlab.export.tags import create_tag_exporter
from rnnlab.models.layers import prepare_model
from rnnlab.tasks.base import AnyTask

EXPORTERS: Mapping[str, Callable[..., Exporter]] = {
    "classify": SequenceExporter,
    "regress": SequenceExporter,
    "tag": create_tag_exporter,
    "language": LanguageModelExporter,
    "counting": LanguageModelExporter,
    "forecast": create_forecast_exporter,
}

_TRIAL_LENGTHS = ([1], [3, 17, 1, 9, 17], [40, 2])
_RELATIVE_TOLERANCE = 1e-3  # of an output's largest magnitude
_ABSOLUTE_TOLERANCE = 1e-5


@torch.no_grad()
def export_model(task: AnyTask, model: torch.nn.Module, path: Path) -> None:
    """Write `model` to `path`, unless its outputs in onnxruntime differ from those of the reference backend."""
    kind = task.config.task.kind
    if kind not in EXPORTERS:
        raise InputError(
            f"A {kind} model can't be exported; the kinds that can are {', '.join(EXPORTERS)}. "
            "Use rnnlab.load or `rnnlab serve`."
        )
    model = copy.deepcopy(model)
    prepare_model(model, torch.device("cpu"), get_backend("loop"))
    exporter = EXPORTERS[kind](task, model)
    graph = GraphBuilder()
    exporter.build_graph(graph)
    onnx_model = graph.to_model()
    metadata = {"kind": kind, **exporter.get_metadata()}
    onnx.helper.set_model_props(
        onnx_model, {name: json.dumps(value, ensure_ascii=False) for name, value in metadata.items()}
    )
    onnx.checker.check_model(onnx_model)
    serialized = onnx_model.SerializeToString()
    _verify_model(serialized, exporter)
    path.write_bytes(serialized)


def _verify_model(serialized: bytes, exporter: Exporter) -> None:
    session = onnxruntime.InferenceSession(serialized, providers=["CPUExecutionProvider"])
    rng = np.random.default_rng(0)
    for lengths in _TRIAL_LENGTHS:
        trial = exporter.create_trial(np.array(lengths, np.int64), rng)
        outputs = session.run(list(trial.expected), trial.inputs)
        for (name, expected), actual in zip(trial.expected.items(), outputs, strict=True):
            error = np.where(np.isnan(expected), 0, abs(actual - expected)).max()
            tolerance = _RELATIVE_TOLERANCE * np.nanmax(abs(expected)) + _ABSOLUTE_TOLERANCE
            if not error <= tolerance:
                raise RunError(
                    f"The ONNX model's `{name}` differs by {error:.2g} in onnxruntime, above the tolerance of "
                    f"{tolerance:.2g}, so nothing was written."
                )
