"""The gRPC server that one copy of a game calls. It listens on loopback only."""

import errno
import os
import queue
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from tutelage.core.errors import InputError

SERVICE, METHOD = "communicator_objects.UnityToExternalProto", "Exchange"

OPTIONS = (
    ("grpc.so_reuseport", 0),
    # The limit is checked by our own code, since gRPC would refuse a message without telling us.
    ("grpc.max_receive_message_length", 2**31 - 1),
)


class Call(NamedTuple):
    """The game waits until something is put into `reply`."""

    request: bytes
    reply: "queue.SimpleQueue[bytes]"


class Server:
    """Port 0 takes any free one. Once it is closed, every call is answered with `farewell`."""

    def __init__(self, port: int, farewell: bytes) -> None:
        # Its handlers for a fork crash the child in which Ray is about to start a process.
        os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
        import grpc

        self.calls: queue.SimpleQueue[Call] = queue.SimpleQueue()
        self._farewell, self._closed, self._lock = farewell, False, threading.Lock()
        methods = {METHOD: grpc.unary_unary_rpc_method_handler(self._exchange)}
        handlers = [grpc.method_handlers_generic_handler(SERVICE, methods)]
        self._server = grpc.server(ThreadPoolExecutor(2), handlers, options=OPTIONS)
        _can_bind(socket.AF_INET, "127.0.0.1", port)
        has_ipv6 = _can_bind(socket.AF_INET6, "::1", port)  # Unity's `localhost` may mean either.
        self.port: int = self._server.add_insecure_port(f"127.0.0.1:{port}")
        if has_ipv6:
            self._server.add_insecure_port(f"[::1]:{self.port}")
        self._server.start()

    def _exchange(self, request: bytes, _: object) -> bytes:
        call = Call(request, queue.SimpleQueue())
        with self._lock:
            if self._closed:
                return self._farewell
            self.calls.put(call)
        return call.reply.get()

    def close(self) -> None:
        with self._lock:
            self._closed = True
        while not self.calls.empty():
            self.calls.get().reply.put(self._farewell)
        self._server.stop(grace=1).wait()


def _can_bind(family: socket.AddressFamily, host: str, port: int) -> bool:
    """False on a machine without that address. gRPC's own failure would not say why."""
    try:
        with socket.socket(family) as probe:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, os.name == "posix")
            probe.bind((host, port))
    except OSError as error:
        if error.errno not in (errno.EADDRINUSE, errno.EACCES):
            return False
        raise InputError(
            f"port {port} cannot be used ({error.strerror}). Stop the other trainer, or choose "
            "another port with --set env.game.port=N. The Editor must have the same one in its "
            "Project Settings, under ML-Agents."
        ) from None
    return True
