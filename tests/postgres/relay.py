"""A loopback relay to the test server that can cut a connection in the middle of a commit."""

import socket
from contextlib import suppress
from select import select
from threading import Thread


class Relay:
    def __init__(self, port):
        self.target, self.cut, self.cuts = port, None, 0
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.port = self.listener.getsockname()[1]
        self.kept = []
        Thread(target=self.accept, daemon=True).start()

    def accept(self):
        with suppress(OSError):
            while True:
                Thread(target=self.carry, args=(self.listener.accept()[0],), daemon=True).start()

    def carry(self, client):
        server = socket.create_connection(("127.0.0.1", self.target))
        with suppress(OSError), client:
            while source := select([client, server], [], [])[0][0]:
                data = source.recv(1 << 20)
                if not data:
                    break
                if self.cut and b"INSERT INTO steps" in data:
                    how, self.cut, self.cuts = self.cut, None, self.cuts + 1
                    if how == "after":
                        server.sendall(data)
                        server.recv(1 << 20)
                    # Held back: the server has not noticed, and the commit could still arrive.
                    self.kept.append((server, data))
                    return
                (server if source is client else client).sendall(data)
        server.close()

    def close(self):
        with suppress(OSError):
            self.listener.shutdown(socket.SHUT_RDWR)
        for connection in (self.listener, *(server for server, _ in self.kept)):
            connection.close()
