"""Messages on a pipe: a length, then that many bytes."""

from typing import IO


def send(pipe: IO[bytes], message: bytes) -> None:
    pipe.write(len(message).to_bytes(8, "little") + message)
    pipe.flush()


def receive(pipe: IO[bytes]) -> bytes | None:
    """None once the other side is gone."""
    header = pipe.read(8)
    size = int.from_bytes(header, "little")
    message = pipe.read(size)
    return message if len(header) == 8 and len(message) == size else None
