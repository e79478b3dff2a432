"""Bind the server's socket, and run uvicorn on it."""

import contextlib
import logging
import socket

import uvicorn

from rnnlab.errors import InputError
from rnnlab.inference.predictor import Predictor
from rnnlab.inference.server.access import check_token_requirement
from rnnlab.inference.server.app import create_app
from rnnlab.inference.server.limits import SHUTDOWN_TIMEOUT_SECONDS

logger = logging.getLogger(__name__)


def serve_predictor(predictor: Predictor, host: str, port: int, token: str | None) -> None:
    """Serve until SIGINT or SIGTERM, then finish the requests in flight. `port` 0 selects a free port."""
    check_token_requirement(host, token)
    config = uvicorn.Config(
        create_app(predictor, token),
        log_level="warning",
        access_log=False,
        proxy_headers=False,
        timeout_graceful_shutdown=SHUTDOWN_TIMEOUT_SECONDS,
    )
    with _create_listener(host, port) as listener:
        if predictor.task.input_type == "text":
            predictor.predict([""])  # compiles the kernels, so that the first request doesn't wait for that
        url = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
        logger.info(f"Serving {predictor.path} at {url}, with the API's docs at {url}/docs. Stop with Ctrl-C.")
        with contextlib.suppress(KeyboardInterrupt):  # uvicorn raises the signal again after its shutdown
            uvicorn.Server(config).run([listener])


def _create_listener(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise InputError(f"Can't listen on host={host} port={port}: {error.strerror}. Choose another.") from error
    # Connections inherit this. Without it, a response's body waits 40 ms for the acknowledgement of its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
