"""A throwaway PostgreSQL server on loopback, for tests and benchmarks."""

import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

PASSWORD = "s3cret-for-tests"


def find_programs():
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    found = debian[-1] if debian else shutil.which("initdb")
    return Path(found).parent if found else None


class PostgresServer:
    def __init__(self, *settings):
        self.programs, self.settings = find_programs(), settings
        self.folder = Path(tempfile.mkdtemp(prefix="btd-postgres-"))
        # The server refuses to run as root.
        self.user = "postgres" if os.geteuid() == 0 else None
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.url = f"postgresql://btd:{PASSWORD}@127.0.0.1:{self.port}/postgres"

    def __enter__(self):
        (self.folder / "password").write_text(PASSWORD)
        if self.user:
            shutil.chown(self.folder, self.user)
        self.run(
            "initdb",
            "-N",
            "-U",
            "btd",
            "-A",
            "password",
            "--pwfile=password",
            "-E",
            "UTF8",
            "--locale=C",
            "data",
        )
        self.start()
        return self

    def __exit__(self, *exception):
        self.crash()
        shutil.rmtree(self.folder)

    def run(self, program, *args):
        command = [self.programs / program, *args]
        subprocess.run(command, check=True, cwd=self.folder, user=self.user, capture_output=True)

    def start(self):
        options = f"-h 127.0.0.1 -p {self.port} -k '' " + " ".join(f"-c {s}" for s in self.settings)
        self.run("pg_ctl", "start", "-w", "-D", "data", "-l", "log", "-o", options)

    def crash(self):
        """Stop it with no checkpoint, so that the next start recovers from the log."""
        self.run("pg_ctl", "stop", "-w", "-D", "data", "-m", "immediate")
