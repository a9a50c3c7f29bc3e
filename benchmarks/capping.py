"""A loopback proxy that caps each connection's rate, as a long or shaped network path does."""

import socket
import threading
import time
from contextlib import suppress

_BUFFER = 64 * 1024


class CappedProxy:
    def __init__(self, port, rate):
        self._port, self._rate = port, rate
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _BUFFER)
        threading.Thread(target=self._accept, daemon=True).start()

    def reroute(self, url):
        return url.replace(f":{self._port}/", f":{self._listener.getsockname()[1]}/")

    def close(self):
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                ends = (self._listener.accept()[0], socket.create_connection(("127.0.0.1", self._port)))
                for reader, writer in (ends, ends[::-1]):
                    writer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._pass_on, args=(reader, writer), daemon=True).start()

    def _pass_on(self, reader, writer):
        free_at = 0
        with suppress(OSError):
            while data := reader.recv(_BUFFER):
                writer.sendall(data)
                # A little credit makes up for sleeps that run over, so that the rate is the stated one.
                free_at = max(free_at, time.monotonic() - 0.02) + len(data) / self._rate
                time.sleep(max(0, free_at - time.monotonic()))
        with suppress(OSError):
            writer.shutdown(socket.SHUT_WR)
