"""Messages between a loader and one worker.

Each is pickled into an anonymous file in memory, and only its descriptor crosses the socket. So a sender never waits
for its reader, no message arrives in part, and a killed process leaves nothing in /dev/shm.
"""

from __future__ import annotations

import contextlib
import errno
import os
import pickle
import socket
from typing import Any

__all__ = ["Channel"]


class Channel:
    """One end of a connection."""

    def __init__(self, end: socket.socket) -> None:
        end.setblocking(True)  # whatever socket.setdefaulttimeout says
        self._socket = end

    @staticmethod
    def pair() -> tuple[Channel, Channel]:
        one, other = socket.socketpair()
        return Channel(one), Channel(other)

    def fileno(self) -> int:
        return self._socket.fileno()

    def send(self, message: Any) -> None:
        """Does nothing if the other end is gone: `receive` reports that."""
        with open(os.memfd_create("sampan-batch"), "wb") as file:
            pickle.dump(message, file, pickle.HIGHEST_PROTOCOL)
            file.seek(0)
            with contextlib.suppress(ConnectionError):
                socket.send_fds(self._socket, [b"."], [file.fileno()])

    def receive(self) -> Any:
        """Raises EOFError if the other end is gone."""
        try:
            mark, descriptors, _, _ = socket.recv_fds(self._socket, 1, 1)
        except ConnectionResetError:  # it left messages unread; what it had sent is still there
            return self.receive()
        if not mark:
            raise EOFError
        if not descriptors:
            raise OSError(errno.EMFILE, "DataLoader: too many files are open to receive a batch")
        with open(descriptors[0], "rb") as file:
            return pickle.load(file)

    def hang_up(self) -> None:
        """Ends the connection, even though forked processes hold copies of this end."""
        self._socket.shutdown(socket.SHUT_RDWR)
        self.close()

    def close(self) -> None:
        self._socket.close()
