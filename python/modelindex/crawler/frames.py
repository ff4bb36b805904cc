"""Messages on a socket: a length, then that much MessagePack."""

from socket import socket
from typing import Any

from msgspec import msgpack


class Channel:
    def __init__(self, connection: socket) -> None:
        self.socket, self._input = connection, connection.makefile("rb")

    def send(self, *message: object) -> None:
        data = msgpack.encode(message)
        self.socket.sendall(len(data).to_bytes(8, "little") + data)

    def receive(self) -> list[Any]:
        """EOFError once the other side is gone."""
        header = self._input.read(8)
        size = int.from_bytes(header, "little")
        data = self._input.read(size)
        if len(header) + len(data) != 8 + size:
            raise EOFError
        return msgpack.decode(data, type=list[Any])

    def close(self) -> None:
        self._input.close()
        self.socket.close()
