"""The benchmarks run, on tiny inputs. Nothing here asserts a time."""

import dataclasses
import importlib
import importlib.util
import pkgutil

import pytest

import benchmarks
from benchmarks import cells, kinds, latency, layers, serve, steps
from benchmarks.__main__ import main
from benchmarks.workloads import WORKLOADS
from tests.helpers.datasets import create_task_case

ONE_SAMPLE = {"rounds": 1, "seconds": 0}


def test_every_module_imports():
    names = [module.name for module in pkgutil.iter_modules(benchmarks.__path__) if "jax" not in module.name]
    assert all(importlib.import_module(f"benchmarks.{name}").__doc__ for name in names)


def test_steps_give_the_same_losses_as_torch(capsys, monkeypatch):
    find_spec = importlib.util.find_spec
    monkeypatch.setattr(
        importlib.util, "find_spec", lambda name, *args: (name != "jax" and find_spec(name, *args)) or None
    )
    sizes = {"hidden_size": 8, "batch_size": 4}
    workloads = [dataclasses.replace(WORKLOADS[index], **sizes) for index in (1, 3, 4, 8)]
    steps.main(workloads, **ONE_SAMPLE)
    assert capsys.readouterr().out.count("×") == len(workloads) + 2


def test_layers_and_latency_print_ratios(capsys, tmp_path):
    layers.main(shape_count=1, max_multiply_adds=1e6, **ONE_SAMPLE)
    latency.time_user_cell(8, 2, 3, **ONE_SAMPLE)
    latency.time_generation("gru", 8, tmp_path, **ONE_SAMPLE)
    output = capsys.readouterr().out
    assert all(title in output for title in ("geometric mean", "UGRNN 8", "generating 200 tokens"))


def test_cells_give_the_same_gradients_as_their_loops(capsys):
    shape = cells.Shape(length=4, batch_size=2, input_size=3, hidden_size=5)
    cells.main([shape], shape, uses_jax=False, **ONE_SAMPLE)
    assert capsys.readouterr().out.count("PyTorch / rnnlab") == 6


def test_kinds_time_training_and_prediction(capsys, tmp_path):
    kinds.time_task([*create_task_case("tag", tmp_path).overrides, "model.hidden=8"], **ONE_SAMPLE)
    assert capsys.readouterr().out.count("×") == 2


def test_serve_client_receives_every_response(tmp_path):
    run_directory = serve.train_classifier(tmp_path / "model", "model.ngrams=0", "model.hidden=4")
    with serve.start_server(*serve.RNNLAB_COMMAND, "serve", f"ckpt={run_directory}", "port=0") as server:
        load = serve.send_requests(server.port, serve.generate_texts(50, seed=0), client_count=4)
    assert len(load.last_response["predictions"]) == 1


def test_unknown_section_is_refused():
    with pytest.raises(SystemExit, match="Choose from: steps"):
        main(["absent"])
