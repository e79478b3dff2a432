"""`rnnlab serve`. The application is called in this process; one test runs the command on loopback."""

import asyncio
import base64
import http.client
import io
import json
import re
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import numpy as np
import pytest
import soundfile
from fastapi.testclient import TestClient
from PIL import Image

import rnnlab
from rnnlab.errors import InputError
from rnnlab.inference.server import limits
from rnnlab.inference.server.app import create_app
from rnnlab.inference.server.inputs import check_total_size
from tests.helpers.assertions import assert_nested_close
from tests.helpers.commands import RNNLAB_COMMAND
from tests.helpers.datasets import TINY, create_task_case, generate_daily_series, write_rows

TOKEN = "0123456789abcdef"


def create_client(predictor, token=None):
    return TestClient(create_app(predictor, token), base_url="http://127.0.0.1")


def train_predictor(kind, directory):
    run = rnnlab.train(*create_task_case(kind, directory).overrides, *TINY, f"out={directory / 'run'}")
    return rnnlab.load(run.folder)


def post_inputs(client, *inputs):
    return client.post("/predict", json={"inputs": inputs})


@pytest.fixture(scope="module")
def classifier(tmp_path_factory, isolated_environment):
    return train_predictor("classify", tmp_path_factory.mktemp("classifier"))


@pytest.fixture(scope="module")
def language_model(tmp_path_factory, isolated_environment):
    return train_predictor("language", tmp_path_factory.mktemp("language_model"))


@pytest.fixture(scope="module")
def image_classifier(tmp_path_factory, isolated_environment):
    directory = tmp_path_factory.mktemp("images")
    for index, pixels in enumerate(np.random.default_rng(0).integers(0, 256, (30, 6, 6), np.uint8)):
        path = directory / "data" / f"label{index % 2}" / f"{index}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(path)
    run = rnnlab.train("task=classify", f"task.path={directory / 'data'}", *TINY, f"out={directory / 'run'}")
    return rnnlab.load(run.folder)


@pytest.fixture
def client(classifier):
    with create_client(classifier) as client:
        yield client


def test_concurrent_requests_equal_predict(trained_run):
    predictor = rnnlab.load(trained_run.run.folder)
    expected = predictor.predict(trained_run.inputs)
    inputs = [item if isinstance(item, str) else item.tolist() for item in trained_run.inputs]
    with create_client(predictor) as client, ThreadPoolExecutor(8) as pool:
        responses = list(pool.map(lambda item: post_inputs(client, item), inputs))
    assert_nested_close([response.json()["predictions"][0] for response in responses], expected)


def test_forecast_of_rows_equals_forecast_of_file(tmp_path):
    predictor = train_predictor("forecast", tmp_path)
    rows = generate_daily_series(90, seed=1)
    expected = predictor.predict([write_rows(Path("new.csv"), rows, ("day", "sales"))])
    with create_client(predictor) as client:
        response = post_inputs(client, [{"day": day, "sales": sales} for day, sales in rows])
        assert_nested_close(response.json()["predictions"], expected)
        assert post_inputs(client, "new.csv").status_code == 422


def test_image_as_pixels_or_file_equals_predict(image_classifier):
    pixels = np.random.default_rng(1).integers(0, 256, (6, 6), np.uint8)
    png = io.BytesIO()
    Image.fromarray(pixels).save(png, "PNG")
    with create_client(image_classifier) as client:
        response = post_inputs(client, pixels.tolist(), {"base64": base64.b64encode(png.getvalue()).decode()})
    assert_nested_close(response.json()["predictions"], image_classifier.predict([pixels, pixels]))


@pytest.mark.parametrize(
    "item",
    ["image.png", {"base64": "image.png"}, {"base64": "AAAA"}, [[300]], [[0.5]], [[10**400]], [[]], []],
    ids=range(8),
)
def test_invalid_image_is_refused_and_never_opened(item, image_classifier):
    Image.new("L", (6, 6)).save("image.png")
    with create_client(image_classifier) as client:
        assert post_inputs(client, item).status_code == 422


def test_text_that_names_file_is_text(client, classifier):
    Path("review.txt").write_text("awful dull poor")
    assert_nested_close(post_inputs(client, "review.txt").json()["predictions"], classifier.predict(["review.txt"]))


def test_empty_inputs(client):
    assert post_inputs(client).json() == {"predictions": []}


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"\xff",
        b"[]",
        b'{"inputs": "a"}',
        b'{"input": []}',
        b'{"inputs": [1]}',
        b'{"inputs": ["\\ud800"]}',
        b"[" * 9999,
    ],
    ids=range(8),
)
def test_malformed_body_is_refused(body, client):
    assert client.post("/predict", content=body).status_code == 422
    assert post_inputs(client, "fine").status_code == 200


@pytest.mark.parametrize("is_chunked", [False, True])
def test_large_body_is_refused(is_chunked, client):
    body = b" " * (limits.MAX_BODY_BYTES + 1)
    assert client.post("/predict", content=iter([body]) if is_chunked else body).status_code == 413


def test_slow_body_times_out(classifier, monkeypatch):
    async def stream_body():
        yield b'{"inputs": '
        await asyncio.Event().wait()

    async def post_body():
        async with httpx.AsyncClient(transport=httpx.ASGITransport(create_app(classifier))) as client:
            return await client.post("http://127.0.0.1/predict", content=stream_body())

    monkeypatch.setattr(limits, "BODY_TIMEOUT_SECONDS", 0.01)
    assert asyncio.run(post_body()).status_code == 408


def test_too_many_inputs_are_refused(client):
    assert post_inputs(client, *["a"] * (limits.MAX_INPUTS + 1)).status_code == 422


def test_long_text_is_refused(client):
    assert post_inputs(client, "a" * (limits.MAX_TEXT_LENGTH + 1)).status_code == 422


def test_total_length_to_transduce_is_limited(tmp_path):
    with create_client(train_predictor("transduce", tmp_path)) as client:
        response = post_inputs(client, *["a" * limits.MAX_TRANSDUCE_LENGTH] * limits.MAX_INPUTS)
    assert response.status_code == 422
    assert "1,024,000 characters" in response.json()["detail"]


def test_total_pixel_count_is_limited(image_classifier):
    png = io.BytesIO()
    Image.new("1", (4000, 4000)).save(png, "PNG")
    with create_client(image_classifier) as client:
        response = post_inputs(client, *[{"base64": base64.b64encode(png.getvalue()).decode()}] * 7)
    assert "112,000,000 pixels" in response.json()["detail"]


def test_total_audio_duration_is_limited():
    wav = io.BytesIO()
    soundfile.write(wav, np.zeros(5000), 10, format="WAV")
    clip = {"base64": base64.b64encode(wav.getvalue()).decode()}
    check_total_size("classify", "audio", [clip] * 2)
    with pytest.raises(InputError, match="1,500 seconds"):
        check_total_size("classify", "audio", [clip] * 3)


def test_full_queue_answers_503(classifier, monkeypatch):
    monkeypatch.setattr(limits, "MAX_QUEUED_REQUESTS", 0)
    with create_client(classifier) as client:
        assert post_inputs(client, "fine").status_code == 503
        assert client.get("/health").status_code == 200


def test_generate_equals_python_interface(language_model):
    with create_client(language_model) as client:
        response = client.post("/generate", json={"prompt": "the ", "length": 20, "seed": 1})
    assert response.json() == {"text": language_model.generate("the ", length=20, seed=1)}


@pytest.mark.parametrize("body", [{"length": limits.MAX_GENERATED_TOKENS + 1}, {"temperature": -1}, {"top": 1}])
def test_invalid_sampling_is_refused(body, language_model):
    with create_client(language_model) as client:
        assert client.post("/generate", json=body).status_code == 422


def test_classifier_does_not_generate(client):
    assert "Only a language model" in client.post("/generate", json={}).json()["detail"]


def test_health(client):
    assert client.get("/health").json() == {"status": "ok", "kind": "classify"}


def test_openapi_describes_bodies(client):
    body = client.get("/openapi.json").json()["paths"]["/predict"]["post"]["requestBody"]
    assert body["content"]["application/json"]["schema"]["required"] == ["inputs"]
    assert client.get("/docs").status_code == 200


@pytest.mark.parametrize(("header", "status"), [("", 401), (f"Bearer {TOKEN}x", 401), (f"Bearer {TOKEN}", 200)])
@pytest.mark.parametrize(("route", "body"), [("/predict", {"inputs": ["a"]}), ("/generate", {"length": 1})])
def test_token_is_checked(route, body, header, status, language_model):
    with create_client(language_model, TOKEN) as client:
        assert client.post(route, json=body, headers={"Authorization": header}).status_code == status


@pytest.mark.parametrize(("host", "status"), [("localhost:8000", 200), ("[::1]:8000", 200), ("site.invalid", 403)])
def test_host_header_must_be_loopback_without_token(host, status, client):
    assert client.post("/predict", json={"inputs": []}, headers={"Host": host}).status_code == status


@pytest.mark.parametrize(("host", "token"), [("0.0.0.0", None), ("::", None), ("", None), ("0.0.0.0", "short")])
def test_other_addresses_require_token(host, token, cli, classifier, monkeypatch):
    monkeypatch.setattr(socket, "create_server", lambda *_, **__: pytest.fail("The server began to listen."))
    monkeypatch.setenv("RNNLAB_TOKEN", token or "")
    assert "RNNLAB_TOKEN" in cli.run_expecting_error("serve", f"ckpt={classifier.path}", f"host={host}")


def test_port_in_use_is_refused(cli, classifier):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        assert f"port={port}" in cli.run_expecting_error("serve", f"ckpt={classifier.path}", f"port={port}")


def test_missing_extra_is_named(cli, classifier, monkeypatch):
    monkeypatch.delitem(sys.modules, "rnnlab.inference.server.listener", raising=False)
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    assert "rnnlab[serve]" in cli.run_expecting_error("serve", f"ckpt={classifier.path}")


@pytest.mark.skipif(sys.platform == "win32", reason="requires SIGTERM")
def test_sigterm_finishes_request_in_flight(classifier):
    body = json.dumps({"inputs": ["a great film"]}).encode()
    command = [*RNNLAB_COMMAND, "serve", f"ckpt={classifier.path}", "port=0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, encoding="utf-8") as server:
        try:
            port = next(int(match[1]) for line in server.stderr if (match := re.search(r"127\.0\.0\.1:(\d+)", line)))
            connection = http.client.HTTPConnection("127.0.0.1", port, timeout=120)
            connection.request("POST", "/predict", headers={"Content-Length": len(body), "Expect": "100-continue"})
            assert connection.sock.recv(100).startswith(b"HTTP/1.1 100")  # the route is reading the body
            server.send_signal(signal.SIGTERM)
            with pytest.raises(subprocess.TimeoutExpired):
                server.wait(timeout=1)
            connection.send(body)
            assert_nested_close(
                json.load(connection.getresponse())["predictions"], classifier.predict(["a great film"])
            )
            assert server.wait(timeout=120) == 0
        finally:
            server.kill()
