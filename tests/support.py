"""What tests share: a clock that they move by hand, and a way to run `btd`."""

import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parent.parent
SHARED_DATA = CHECKOUT.parent / "shared" / "data"


class Clock:
    def __init__(self):
        self.now = datetime(2027, 1, 4, 9, tzinfo=UTC)

    def __call__(self):
        return self.now

    def advance(self, **duration):
        self.now += timedelta(**duration)


def btd(*args, cwd=None, **options):
    """Run the command in a process of its own."""
    command = [sys.executable, "-m", "bt_decision", *map(str, args)]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=120, **options)


def run_quietly(program, store):
    """What a program prints in a process of its own. It must end well, with no complaint."""
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", program, store]
    done = subprocess.run(command, cwd=CHECKOUT, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, ""), done.stderr
    return done.stdout
