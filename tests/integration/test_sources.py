"""Named data, its downloads, and the textbook recipes."""

import functools
import gzip
import hashlib
import http.server
import io
import itertools
import socket
import tarfile
import threading
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import rnnlab
from rnnlab.data.sources import downloads, mnist
from rnnlab.data.sources import published as sources
from tests.helpers.datasets import TINY, generate_reviews, write_rows


@pytest.fixture
def named_data(tmp_path, monkeypatch):
    """Small stand-ins for the published data, laid out as RNNLAB_DATA is."""
    generator = np.random.default_rng(0)
    directory = tmp_path / "data"
    for name in ("toutiao", "fashion-mnist", "imdb", "tinyshakespeare"):
        (directory / name).mkdir(parents=True)
    for split in ("train", "val", "test"):
        rows = [("".join(chr(0x4E00 + c) for c in generator.integers(3000, size=25)), n % 15) for n in range(300)]
        write_rows(directory / f"toutiao/toutiao_{split}.txt", rows, sep="_!_")
    for name in mnist.IDX_FILES:
        body = bytes(16) + generator.bytes(50 * 784) if "images" in name else bytes(8) + bytes(range(10)) * 5
        (directory / "fashion-mnist" / name).write_bytes(gzip.compress(body))
    words = ["".join(letters) for letters in itertools.product("abcdefghijklm", repeat=4)]
    with tarfile.open(directory / "imdb/aclImdb_v1.tar.gz", "w:gz") as archive:
        for n in range(60):
            text = (" ".join(words[400 * n : 400 * n + 400]) + "<br />\x85end").encode()
            member = tarfile.TarInfo(f"aclImdb/{'train' if n < 50 else 'test'}/{('pos', 'neg')[n % 2]}/{n}_7.txt")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text))
    (directory / "tinyshakespeare/input.txt").write_text("abcdefghi\n" * 900)
    monkeypatch.setenv("RNNLAB_DATA", str(directory))


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("image", 71_306),
        ("news", 324_367),
        ("hello", 40),
        ("counting", 212),
        ("imdb", 1_019_074),
        ("language", 71_691),
        ("regress", 661),
    ],
)
def test_textbook_recipe_has_the_tutorial_parameter_count(name, parameters, named_data):
    run = rnnlab.train(f"experiment=textbook/{name}", "trainer.max_steps=1")
    assert run.result["parameters"] == parameters
    assert run.config["trainer"].items() >= {"optimizer": "adam", "weight_decay": 0, "label_smoothing": 0}.items()


def test_generated_textbook_experiments_learn(cli):
    assert "on the training data" in cli("train", "experiment=textbook/hello").err
    assert cli("predict", "text=hellolele").out == "hollololo\n"
    result = cli.run_json("train", "experiment=textbook/regress")
    assert result["test"]["mse"] < result["baseline"]["mse"] / 2


def test_char_transduce_swaps_letters_in_unseen_words(cli):
    assert cli.run_json("train", "task=char-transduce")["test"]["exact_match"] >= 0.99
    assert [result["prediction"] for result in rnnlab.load().predict(["cat", "utter", "apple"])] == [
        "cet",
        "attor",
        "epplo",
    ]
    cli("train", "task=char-transduce", "task.mapping={c:k}")
    assert cli("predict", "text=cat").out == "kat\n"


def test_news_labels_by_name_number_or_code(cli, tmp_path):
    result = cli.run_json("train", "task=news-sample")
    assert result["test"]["accuracy"] > 2 * result["baseline"]["accuracy"]
    assert cli("predict", "text=球队夺得联赛冠军").out == "sports\n"
    path = write_rows(
        tmp_path / "a.txt", [("球队夺得联赛冠军", label) for label in (3, 103, "sports", "news_sports")], sep="_!_"
    )
    assert cli.run_json("eval", f"path={path}").items() >= {"examples": 4, "accuracy": 1}.items()


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Serves tmp_path/site on loopback, to an empty cache."""
    (tmp_path / "site").mkdir()
    monkeypatch.setenv("RNNLAB_CACHE", str(tmp_path / "cache"))
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "site")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as http_server:
        threading.Thread(target=http_server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{http_server.server_port}"
        http_server.shutdown()


def test_download_is_verified_and_cached(server, cli, monkeypatch):
    content = write_rows(Path("site/input.txt"), generate_reviews()).read_bytes()
    verify = downloads.create_checksum_verifier("sha256", hashlib.sha256(content).hexdigest())
    monkeypatch.setattr(sources, "SHAKESPEARE", replace(sources.SHAKESPEARE, url=f"{server}/input.txt", verify=verify))
    Path("site/input.txt").write_bytes(content[:-9])
    assert "incomplete" in cli.run_expecting_error("train", "task=shakespeare", *TINY)
    assert not [file for file in Path("cache/data").rglob("*") if file.is_file()]
    Path("site/input.txt").write_bytes(content)
    assert "Downloading" in cli("train", "task=shakespeare", *TINY).err
    assert "Downloading" not in cli("eval").err


def test_failed_download_names_the_alternatives(server, cli, monkeypatch):
    monkeypatch.setattr(sources, "TOUTIAO", replace(sources.TOUTIAO, url=f"{server}/toutiao.zip"))
    message = cli.run_expecting_error("train", "task=news")
    assert "RNNLAB_DATA" in message and "task=news-sample" in message and not Path("outputs").exists()


def test_news_from_the_publishers_archive(server, cli, monkeypatch):
    with zipfile.ZipFile("site/toutiao.zip", "w") as archive:
        archive.writestr(
            "toutiao_cat_data.txt",
            "".join(f"{n}_!_10{n % 2}_!_news_{('story', 'culture')[n % 2]}_!_标题{n}_!_\n" for n in range(50)),
        )
    monkeypatch.setattr(sources, "TOUTIAO", replace(sources.TOUTIAO, url=f"{server}/toutiao.zip"))
    assert "incomplete" in cli.run_expecting_error("train", "task=news")
    monkeypatch.setattr(sources, "_TOUTIAO_ROW_COUNT", 50)
    cli("train", "task=news", *TINY)
    assert list(rnnlab.load().task.preprocessor.target.labels) == ["culture", "story"]


def test_images_that_cannot_be_downloaded(server, cli, monkeypatch):
    import torchvision

    monkeypatch.setattr(torchvision.datasets.MNIST, "mirrors", [f"{server}/"])
    assert "Put train-images-idx3-ubyte.gz" in cli.run_expecting_error("train", "task=image", "task.source=mnist")
    assert list(Path("cache/data/mnist").iterdir()) == []


@pytest.mark.parametrize("overrides", [["task=shakespeare"], ["task=image", "task.source=mnist"]])
def test_download_from_a_silent_server_times_out(overrides, cli, monkeypatch, tmp_path):
    import torchvision

    monkeypatch.setenv("RNNLAB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(downloads, "DOWNLOAD_TIMEOUT", 0.05)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/"
        monkeypatch.setattr(sources, "SHAKESPEARE", replace(sources.SHAKESPEARE, url=url))
        monkeypatch.setattr(torchvision.datasets.MNIST, "mirrors", [url])
        assert "timed out" in cli.run_expecting_error("train", *overrides)
