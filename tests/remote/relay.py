"""A TCP relay on loopback that counts bytes, and can be slow, be cut, or be shut."""

import queue
import socket
import threading
import time
from contextlib import suppress


class Relay:
    def __init__(self, port, *, round_trip=0.0, bytes_a_second=float("inf")):
        self.round_trip, self.bytes_a_second = round_trip, bytes_a_second
        self.connections = self.bytes = 0
        self.is_shut = False  # a new connection is closed at once
        self._target, self._streams = port, []
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        _start(self._accept)

    def cut(self):
        streams, self._streams = self._streams, []
        for stream in streams:
            _end(stream)

    def close(self):
        _end(self._listener)
        self.cut()

    def _accept(self):
        with suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                self.connections += 1
                if self.is_shut:
                    _end(near)
                    continue
                far = socket.create_connection(("127.0.0.1", self._target))
                self._streams += [near, far]
                for source, target in ((near, far), (far, near)):
                    target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    in_flight = queue.Queue()
                    _start(self._take, source, in_flight)
                    _start(self._give, in_flight, target)

    def _take(self, source, in_flight):
        with suppress(OSError):
            while chunk := source.recv(1 << 16):
                self.bytes += len(chunk)
                time.sleep(len(chunk) / self.bytes_a_second)
                in_flight.put((time.monotonic() + self.round_trip / 2, chunk))
        in_flight.put(None)

    def _give(self, in_flight, target):
        with suppress(OSError):
            for due, chunk in iter(in_flight.get, None):
                time.sleep(max(due - time.monotonic(), 0))
                target.sendall(chunk)
        _end(target)


def _start(function, *arguments):
    threading.Thread(target=function, args=arguments, daemon=True).start()


def _end(stream):
    with suppress(OSError):
        stream.shutdown(socket.SHUT_RDWR)
    stream.close()
