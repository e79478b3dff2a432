"""`rnnlab export`. An export that succeeds has been compared with the model in onnxruntime."""

import json
import re
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

import rnnlab
from rnnlab import cells
from rnnlab.export import recurrent
from tests.helpers.datasets import TINY, create_task_case

TEXT_KEYS = {"kind", "vocabulary", "spelled", "max_len", "keep", "unit", "lowercase", "whitespace", "line_breaks"}
METADATA_KEYS = {
    "classify": TEXT_KEYS | {"labels", "word_pattern"},
    "regress": TEXT_KEYS | {"word_pattern"},
    "tag": TEXT_KEYS | {"labels"},
    "language": TEXT_KEYS | {"start"},
    "counting": TEXT_KEYS | {"start"},
    "forecast": {"kind", "columns", "window", "horizon"},
}


def train_briefly(*overrides):
    return rnnlab.load(rnnlab.train(*overrides, "trainer.max_steps=3").folder)


@pytest.fixture(scope="module")
def classifier(tmp_path_factory, isolated_environment):
    directory = tmp_path_factory.mktemp("export")
    overrides = create_task_case("classify", directory).overrides
    return rnnlab.load(rnnlab.train(*overrides, *TINY, f"out={directory / 'run'}").folder)


def test_every_kind_but_transduce_exports(trained_run, cli):
    if trained_run.kind == "transduce":
        assert "can't be exported" in cli.run_expecting_error("export", f"ckpt={trained_run.run.folder}")
        return
    cli("export", f"ckpt={trained_run.run.folder}", "out=m.onnx")
    session = onnxruntime.InferenceSession("m.onnx")
    assert not session.get_overridable_initializers()  # onnxruntime warns of each
    shapes = {node.name: node.shape for node in session.get_inputs()}
    assert shapes["lengths"] == ["batch"]
    assert next(iter(shapes.values()))[:2] == ["batch", "time"]
    assert ("state" in shapes) == (trained_run.kind in ("language", "counting"))
    metadata = {name: json.loads(value) for name, value in session.get_modelmeta().custom_metadata_map.items()}
    assert metadata.keys() >= METADATA_KEYS[trained_run.kind]


@pytest.mark.parametrize(
    "overrides",
    [
        "task=news-sample model=rnn model.cell=relu model.layers=2 model.head=mlp model.pooling=sum",
        "task=news-sample model=bigru model.layers=2 model.ngrams=5",
        "task=adding task.examples=50 task.window=5 model=bilstm model.pooling=max",
        "task=counting task.test_max=5 model=gru model.layers=2",
        "task=adding task.examples=50 task.window=5 model=bigru model.layers=3 model.residual=true",
        "task=counting task.test_max=5 model=lstm model.layers=2 model.residual=true model.recurrent_dropout=0.2",
        "task=counting task.test_max=5 model=gru model.embedding=7 model.tie_embeddings=true",
        "experiment=textbook/hello",
    ],
)
def test_architectures_export(overrides):
    train_briefly(*overrides.split()).export("m.onnx")
    assert Path("m.onnx").exists()


@pytest.mark.parametrize("cell", cells.BUILT_IN)
@pytest.mark.parametrize(
    "overrides",
    [
        "task=adding task.examples=50 task.window=5 model.bidirectional=true",
        "task=counting task.examples=60 task.val_max=3 task.test_max=3 model=gru",
    ],
    ids=["bidirectional", "stateful"],
)
def test_every_cell_exports(overrides, cell):
    model = [f"model.cell={cell}", "model.layers=2", "model.hidden=6", "model.engine=loop"]
    train_briefly(*overrides.split(), *model).export("m.onnx")
    assert Path("m.onnx").exists()


def test_untraceable_cell_is_refused(cli):
    Path("cell.py").write_text(
        "from rnnlab.cells import cell\n@cell(gates=1)\ndef step(x, h, state): return [(x[0] + h[0]).cumsum(1).tanh()]"
    )
    cli("train", "task=adding", "task.examples=50", "task.window=5", "model.cell=cell.py:step", *TINY)
    assert "can't be exported" in cli.run_expecting_error("export", "model.cell=cell.py:step")


def test_wrong_graph_is_not_written(cli, monkeypatch):
    cli("train", "task=char-transduce", "task.examples=500", *TINY)
    operator = recurrent._NATIVE_OPERATORS[cells.gru]
    monkeypatch.setitem(recurrent._NATIVE_OPERATORS, cells.gru, operator._replace(gate_order=[0, 1, 2]))
    assert "nothing was written" in cli("export", status=1).err
    assert not Path("model.onnx").exists()


def test_python_interface_checks_suffix(classifier):
    with pytest.raises(rnnlab.InputError, match=r"must end in \.onnx"):
        classifier.export(classifier.path)


def test_missing_extra_is_named(classifier, monkeypatch):
    monkeypatch.delitem(sys.modules, "rnnlab.export.writer", raising=False)
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(rnnlab.InputError, match=r"rnnlab\[onnx\]"):
        classifier.export("model.onnx")


def test_docs_example_agrees_with_predict(classifier):
    classifier.export("model.onnx")
    page = (Path(__file__).parents[2] / "docs/export.md").read_text("utf-8")
    namespace = {}
    exec(re.search(r"```python\n(.*?)```", page, re.S)[1], namespace)
    expected = [list(prediction["probabilities"].values()) for prediction in classifier.predict(namespace["texts"])]
    np.testing.assert_allclose(namespace["probabilities"], expected, atol=1e-5)
