"""Defer Ctrl-C and SIGTERM to the end of a step."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from rnnlab.errors import Interrupted


@contextmanager
def defer_signals() -> Iterator[list[int]]:
    """Yield a list that receives the number of each SIGINT and SIGTERM. A second SIGINT raises at once."""
    received_signals: list[int] = []

    def handle_signal(signal_number: int, frame: object) -> None:
        if signal_number == signal.SIGINT and signal_number in received_signals:
            raise Interrupted
        received_signals.append(signal_number)

    is_main_thread = threading.current_thread() is threading.main_thread()
    signal_numbers = (signal.SIGINT, signal.SIGTERM) if is_main_thread else ()
    previous_handlers = {signal_number: signal.signal(signal_number, handle_signal) for signal_number in signal_numbers}
    try:
        yield received_signals
    finally:
        for signal_number, handler in previous_handlers.items():
            signal.signal(signal_number, handler)
