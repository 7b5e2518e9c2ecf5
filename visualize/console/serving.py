"""One process as a whole small deployment: the console, and a worker that fires timers."""

import socket
from collections.abc import Sequence
from errno import EACCES, EADDRINUSE
from threading import Event, Thread

from bt_decision.calling import log
from bt_decision.engine import Engine, Worker
from bt_decision.errors import InvalidInput
from bt_decision.visualize.console import MAX_BODY, create_app

_PAUSE_AFTER_FAULT = 5


class Server:
    """It holds its port from the moment that it is made, so `url` is right even for the port 0."""

    def __init__(
        self,
        engine: Engine,
        host: str = "127.0.0.1",
        port: int = 8000,
        hosts: Sequence[str] = (),
        max_body: int = MAX_BODY,
    ) -> None:
        app = create_app(engine, hosts=hosts, max_body=max_body)
        import uvicorn

        from bt_decision.visualize.console.guard import LOOPBACK

        if host not in LOOPBACK and not hosts:
            raise InvalidInput(
                f'To listen on "{host}", beyond loopback, say with --allow-host by which name the '
                "console is reached, and put TLS in front of it."
            )
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            self._socket = socket.create_server((host, port), family=family)
        except OSError as error:
            option = "--port" if error.errno in (EADDRINUSE, EACCES) else "--host"
            why = str(error.strerror).partition(" (while")[0]
            raise InvalidInput(
                f"Cannot listen on {host}, port {port}: {why}. Try another {option}."
            ) from None
        # Connections inherit this. Without it, each small reply would wait 40 ms for an ACK.
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        name = f"[{host}]" if family == socket.AF_INET6 else host
        self.url = f"http://{name}:{self._socket.getsockname()[1]}"
        # An access log would hold sign-in links and run ids.
        config = uvicorn.Config(app, log_level="warning", access_log=False, server_header=False)
        self._server, self._worker, self._over = uvicorn.Server(config), Worker(engine), Event()

    def run(self) -> None:
        """Serve until `stop` or a signal. Requests and tasks in hand are finished first."""
        working = Thread(target=self._work, name="bt_decision-worker")
        working.start()
        try:
            self._server.run([self._socket])
        finally:
            self._over.set()
            self._worker.stop()
            working.join()
            self._socket.close()

    def stop(self) -> None:
        self._server.should_exit = True

    def _work(self) -> None:
        while not self._over.is_set():
            try:
                self._worker.run()
            except Exception:
                log.exception("The worker stopped, and will start again.")
                self._over.wait(_PAUSE_AFTER_FAULT)
