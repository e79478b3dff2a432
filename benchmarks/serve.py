"""`rnnlab serve` on loopback, beside the same model in plain PyTorch behind FastAPI."""

import contextlib
import itertools
import json
import random
import re
import selectors
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil

import rnnlab
from benchmarks.timing import RNNLAB_COMMAND

CLIENT_COUNT = 32
_RESPONSE_TIMEOUT_SECONDS = 60


class Server(NamedTuple):
    process: psutil.Popen
    port: int


class Load(NamedTuple):
    median_seconds: float
    requests_per_second: float
    last_response: dict


def generate_texts(count, seed):
    """Return texts of 5 to 20 words, from a vocabulary of 5,000 with Zipf's frequencies."""
    rng = random.Random(seed)
    words = ["".join(letters) for letters in itertools.islice(itertools.product("abcdefghij", repeat=4), 5000)]
    weights = list(itertools.accumulate(1 / rank for rank in range(1, len(words) + 1)))
    return [" ".join(rng.choices(words, cum_weights=weights, k=rng.randint(5, 20))) for _ in range(count)]


def train_classifier(directory, *overrides):
    """Train the default text classifier for a few steps, on four classes."""
    directory.mkdir()
    rows = [f"{text},class{len(text) % 4}\n" for text in generate_texts(2000, seed=0)]
    (directory / "texts.csv").write_text("".join(["text,label\n", *rows]), "utf-8")
    overrides = ["task=classify", f"task.path={directory / 'texts.csv'}", "trainer.max_steps=5", *overrides]
    return rnnlab.train(*overrides, f"out={directory / 'run'}").folder


@contextlib.contextmanager
def start_server(*command):
    with psutil.Popen(list(map(str, command)), stderr=subprocess.PIPE, encoding="utf-8") as process:
        try:
            ports = (int(match[1]) for line in process.stderr if (match := re.search(r"127\.0\.0\.1:(\d+)", line)))
            yield Server(process, next(ports))
        finally:
            process.terminate()


def encode_request(text):
    body = json.dumps({"inputs": [text]})
    headers = f"Host: 127.0.0.1\r\nContent-Type: application/json\r\nContent-Length: {len(body)}"
    return f"POST /predict HTTP/1.1\r\n{headers}\r\n\r\n{body}".encode()


def send_requests(port, texts, client_count):
    """Send one request for each of `texts` over `client_count` connections, each with one request in flight.

    The client uses raw sockets, because an HTTP library would take more processor time than the server.
    """
    requests = iter([encode_request(text) for text in texts])
    latencies = []
    with selectors.DefaultSelector() as selector, contextlib.ExitStack() as stack:

        def send_next(connection):
            if request := next(requests, None):
                sent_times[connection] = time.perf_counter()
                connection.sendall(request)

        sent_times = {}
        start = time.perf_counter()
        for _ in range(client_count):
            connection = stack.enter_context(socket.create_connection(("127.0.0.1", port)))
            selector.register(connection, selectors.EVENT_READ, bytearray())
            send_next(connection)
        while len(latencies) < len(texts):
            events = selector.select(_RESPONSE_TIMEOUT_SECONDS)
            assert events, "The server didn't respond."
            for (connection, _, _, response), _ in events:
                response += connection.recv(65536)
                assert response.startswith(b"HTTP/1.1 200"), response
                head, _, body = response.partition(b"\r\n\r\n")
                if body and len(body) == int(re.search(rb"content-length: (\d+)", head)[1]):
                    latencies.append(time.perf_counter() - sent_times[connection])
                    last_body = body
                    response.clear()
                    send_next(connection)
        return Load(statistics.median(latencies), len(texts) / (time.perf_counter() - start), json.loads(last_body))


def compare_servers(servers, request_count, rounds):
    """Print each server's median latency for one client, and its throughput for `CLIENT_COUNT`."""
    texts = generate_texts(request_count, seed=1)
    latencies = {name: [] for name in servers}
    throughputs = {name: [] for name in servers}
    for _ in range(rounds):
        for name, server in servers.items():
            latencies[name].append(send_requests(server.port, texts[: request_count // 10], 1).median_seconds)
            throughputs[name].append(send_requests(server.port, texts, CLIENT_COUNT).requests_per_second)
    print(f"{'':28}{'1 client, ms':>14}{f'{CLIENT_COUNT} clients, per s':>20}")
    for name in servers:
        print(f"{name:28}{statistics.median(latencies[name]) * 1e3:14.2f}{statistics.median(throughputs[name]):20,.0f}")


def measure_memory(server, request_count):
    """Print the resident memory of `server` after each fifth of `request_count` requests."""
    megabytes = []
    for seed in range(5):
        send_requests(server.port, generate_texts(request_count // 5, seed), CLIENT_COUNT)
        megabytes.append(f"{server.process.memory_info().rss / 1e6:.0f}")
    print(f"resident MB over {request_count:,} requests: {', '.join(megabytes)}")


def get_probabilities(server):
    response = send_requests(server.port, generate_texts(1, seed=2), 1).last_response
    return list(response["predictions"][0]["probabilities"].values())


def main(request_count=2000, rounds=3, memory_request_count=100_000):
    with tempfile.TemporaryDirectory() as directory, contextlib.ExitStack() as stack:
        network = train_classifier(Path(directory, "network"), "model.ngrams=0")
        ensemble = train_classifier(Path(directory, "ensemble"))
        peer_command = [sys.executable, Path(__file__).with_name("serve_peer.py"), network]
        commands = {
            "PyTorch, `def` route": [*peer_command, "def"],
            "PyTorch, `async def` route": [*peer_command, "async"],
            "rnnlab": [*RNNLAB_COMMAND, "serve", f"ckpt={network}", "port=0"],
            "rnnlab, with the SVM": [*RNNLAB_COMMAND, "serve", f"ckpt={ensemble}", "port=0"],
        }
        servers = {name: stack.enter_context(start_server(*command)) for name, command in commands.items()}
        expected = get_probabilities(servers["PyTorch, `def` route"])
        np.testing.assert_allclose(get_probabilities(servers["rnnlab"]), expected, atol=1e-5)
        compare_servers(servers, request_count, rounds)
        measure_memory(servers["rnnlab, with the SVM"], memory_request_count)
