"""Reading a text file in a known encoding. Every kind of line end becomes \\n."""

import io
from collections.abc import Iterator
from pathlib import Path

from rnnlab.data.readers.files import open_binary, require_memory_for
from rnnlab.errors import InputError
from rnnlab.utils.limits import MAX_LINE_LENGTH


def iterate_blocks(path: Path, encoding: str, limit_lines: bool = True) -> Iterator[tuple[int, str]]:
    """Yield blocks of about `MAX_LINE_LENGTH` characters, each with the number of its first line.

    With `limit_lines`, a block ends at a line's end, and a longer line than `MAX_LINE_LENGTH` is refused.
    """
    line = 1
    with open_binary(path) as binary:
        file = io.TextIOWrapper(binary, "utf-8-sig" if encoding == "utf-8" else encoding, "surrogateescape")
        try:
            while block := file.read(MAX_LINE_LENGTH):
                if limit_lines and not block.endswith("\n"):
                    last_line_start = block.rfind("\n") + 1
                    block += file.readline(MAX_LINE_LENGTH + 1)
                    if len(block) - block.endswith("\n") - last_line_start > MAX_LINE_LENGTH:
                        _require_valid_text(path, encoding, block, line)
                        line += block.count("\n", 0, last_line_start)
                        raise InputError(
                            f"{path}, line {line}: over {MAX_LINE_LENGTH:,} characters long. Split or shorten it."
                        )
                _require_valid_text(path, encoding, block, line)
                yield line, block
                line += block.count("\n")
        except UnicodeError as error:
            raise InputError(f"{path} is not all {encoding} text. Name its encoding with task.encoding=.") from error


def iterate_lines(path: Path, encoding: str) -> Iterator[str]:
    """Yield the lines of `path`, without their line ends."""
    for _, block in iterate_blocks(path, encoding):
        yield from split_lines(block)


def split_lines(block: str) -> list[str]:
    return block.removesuffix("\n").split("\n")


def read_text(path: Path, encoding: str) -> str:
    """Return the whole text of `path`, whose lines may have any length."""
    memory_per_byte = 15
    require_memory_for(path, path.stat().st_size, memory_per_byte)
    blocks = []
    for _, block in iterate_blocks(path, encoding, limit_lines=False):
        blocks.append(block)
        if len(blocks) > 1:  # a compressed file's size is known only as it is read
            require_memory_for(path, len(blocks) * MAX_LINE_LENGTH, memory_per_byte)
    return "".join(blocks)


def _require_valid_text(path: Path, encoding: str, block: str, first_line: int) -> None:
    if (index := block.find("\0")) >= 0:
        line = first_line + block.count("\n", 0, index)
        raise InputError(
            f"{path} is not a text file: line {line} holds a zero byte. "
            "If it is one, name its encoding with task.encoding=."
        )
    try:
        if not block.isascii():
            block.encode()  # fails on the surrogate that stands for an undecodable byte
    except UnicodeEncodeError as error:
        line = first_line + block.count("\n", 0, error.start)
        raise InputError(
            f"{path}, line {line}: not valid {encoding}. Save the whole file in one encoding, or name its encoding "
            "with task.encoding=."
        ) from error
