"""The journal's reads and writes, in SQL that every backend understands."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import Any

from blake3 import blake3

from bt_decision.core.record import FORMAT, WHOLE_EVERY, Step, is_whole, read_payload
from bt_decision.errors import StoreError
from bt_decision.journal.commit import Commit, WaitKey
from bt_decision.journal.index import WaitRow

Row = Sequence[Any]
Statement = tuple[str, Sequence[Row]]

SIMULATION_MARK = "SIMULATION"
PAGE = 500
STEP_COLUMNS = "run_id, seq, head, salt, payload, hash, digest"
WAIT_COLUMNS = ", ".join(WaitRow._fields)
# Before every wait, in the order in which waits are listed.
START = (-(2**63), 0, "", 0)

_INSERT_STEP = (
    "INSERT INTO steps (run_id, seq, head, salt, payload, hash) VALUES (?, ?, ?, ?, ?, ?)"
)
_INSERT_WAIT = f"INSERT INTO waits ({WAIT_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)"
_RELEASE_LEASE = "DELETE FROM leases WHERE run_id = ? AND number = ?"
_STEPS = f"SELECT {STEP_COLUMNS} FROM steps WHERE run_id = ? AND seq >= ? ORDER BY seq LIMIT ?"
_RECENT_STEPS = (
    f"SELECT {STEP_COLUMNS} FROM steps WHERE run_id = ? AND seq < ? ORDER BY seq DESC LIMIT ?"
)


class Moved(Exception):
    """Another process got there first. Nothing was written: load the run and try again."""


class Journal(ABC):
    # Where the ledger file belongs, or None if it is to be kept in memory.
    folder: Path | None
    # False where many machines share it. Then only those that ask questions keep a ledger.
    is_local = True

    @abstractmethod
    def read(self, query: str, params: Row = ()) -> list[Row]:
        """One query, with ? for each parameter."""

    @abstractmethod
    def write(self, statements: Sequence[Statement]) -> None:
        """One transaction, synced to disk: each statement once for each of its rows.

        Raises Moved if a unique key is taken.
        """

    @abstractmethod
    def close(self) -> None: ...

    def seal(self) -> None:  # noqa: B027
        """Give every committed step its position, where committing does not do that."""

    def last_position(self) -> int:
        """Once every step committed so far has one."""
        self.seal()
        return int(self.read("SELECT coalesce(max(position), 0) FROM steps")[0][0])

    def holds_simulation(self) -> bool:
        return self.folder is not None and (self.folder / SIMULATION_MARK).exists()

    def is_dry_run(self) -> bool | None:
        """Whether its runs are dry runs. None while it has none to tell by."""
        rows = self.read("SELECT payload FROM steps WHERE seq = 0 AND payload IS NOT NULL LIMIT 1")
        return "dry_run" in read_payload(rows[0][0]).events[0] if rows else None

    def joined(self, expression: str, *, is_text: bool = False) -> str:
        """SQL that joins a value of each selected step into one BLOB, a line each."""
        return f"CAST(group_concat({expression}, char(10)) AS BLOB)"

    def contains(self, column: str) -> str:
        """SQL that tests whether a BLOB column contains the next parameter."""
        return f"instr({column}, ?)"

    def reserving(self, keys: Iterable[WaitKey]) -> Iterator[WaitKey]:
        """These waits, less those that another worker is known to be dealing with."""
        return iter(keys)

    def listening(self, wake: Callable[[], None]) -> AbstractContextManager[None]:
        """Meanwhile, call `wake` when there may be new work, where the backend can tell."""
        return nullcontext()

    def commit(self, commit: Commit) -> None:
        self.write(self.statements(commit))

    def statements(self, commit: Commit) -> list[Statement]:
        statements: list[Statement] = []
        if commit.flows:
            statements.append(
                ("INSERT INTO flows VALUES (?, ?, ?) ON CONFLICT DO NOTHING", commit.flows)
            )
        statements.append((_INSERT_STEP, [step[:-1] for step in commit.steps]))
        if commit.closed:
            statements.append(("DELETE FROM waits WHERE run_id = ? AND number = ?", commit.closed))
        if commit.opened:
            statements.append((_INSERT_WAIT, [*chain.from_iterable(commit.opened.values())]))
        if commit.released:
            statements.append((_RELEASE_LEASE, commit.released))
        if commit.leased:
            until = (commit.lease_until,)
            statements.append(
                ("INSERT INTO leases VALUES (?, ?, ?)", [key + until for key in commit.leased])
            )
        if commit.snapshots:
            keep = "INSERT INTO {} VALUES (?, ?) ON CONFLICT DO NOTHING"
            statements.append((keep.format("snapshots"), [*commit.snapshots.items()]))
            statements.append((keep.format("citations"), commit.citations))
        if commit.unclaimed:
            statements.append(("DELETE FROM claims WHERE claim = ?", commit.unclaimed))
        if commit.claims:
            statements.append(("INSERT INTO claims VALUES (?, ?)", commit.claims))
        return statements

    def recent_steps(self, run_id: str) -> list[Step]:
        """Enough of a run's last steps to restore it, oldest first. Empty for an unknown run."""
        steps: list[Step] = []
        before, page = 2**31 - 1, WHOLE_EVERY
        while rows := self.read(_RECENT_STEPS, (run_id, before, page)):
            for row in rows:
                steps.append(Step(*row))
                if is_whole(steps[-1]):
                    return steps[::-1]
            before, page = steps[-1].seq, 4 * page
        return steps[::-1]

    def steps(self, run_id: str, limit: int = 2**31 - 1, since: int = -(2**31)) -> list[Step]:
        return [Step(*row) for row in self.read(_STEPS, (run_id, since, limit))]

    def existing(self, run_ids: Sequence[str]) -> set[str]:
        marks = ", ".join("?" * len(run_ids))
        query = f"SELECT run_id FROM steps WHERE seq = 0 AND run_id IN ({marks})"
        return {row[0] for row in self.read(query, run_ids)} if run_ids else set()

    def spec(self, version: str) -> bytes:
        stored = self._one("SELECT spec FROM flows WHERE version = ?", version, "flow version")
        if blake3(stored).hexdigest() != version:
            raise StoreError(f"Flow version {version[:8]} has been altered. Run `btd verify`.")
        return stored

    def versions(self) -> list[tuple[str, str]]:
        """Each stored version and its flow's name."""
        return [(row[0], row[1]) for row in self.read("SELECT version, name FROM flows")]

    def snapshot(self, snapshot: str) -> bytes:
        return self._one("SELECT content FROM snapshots WHERE id = ?", snapshot, "snapshot")

    def _one(self, query: str, key: str, what: str) -> bytes:
        rows = self.read(query, (key,))
        if not rows:
            raise StoreError(
                f"The journal lacks {what} {key}. Unless it was just erased, run `btd verify`."
            )
        return bytes(rows[0][0])

    def claimant(self, claim: str) -> str | None:
        rows = self.read("SELECT holder FROM claims WHERE claim = ?", (claim,))
        return rows[0][0] if rows else None

    def waits(self, audience: str, after: Row = START, page: int = PAGE) -> Iterator[WaitRow]:
        """The waits for one audience, such as "role:officer" or "kind:task", by deadline."""
        query = (
            f"SELECT {WAIT_COLUMNS} FROM waits WHERE audience = ? "
            "AND (due, opened, run_id, number) > (?, ?, ?, ?) "
            "ORDER BY due, opened, run_id, number LIMIT ?"
        )
        while rows := [WaitRow(*row) for row in self.read(query, (audience, *after, page))]:
            yield from rows
            if len(rows) < page:
                return
            after, page = wait_order(rows[-1]), min(page * 4, PAGE)

    def waits_of(self, run_id: str) -> list[WaitRow]:
        rows = self.read(f"SELECT {WAIT_COLUMNS} FROM waits WHERE run_id = ?", (run_id,))
        return sorted((WaitRow(*row) for row in rows), key=wait_order)

    def unfinished(self) -> Iterator[tuple[str, str]]:
        """The id and version of each run that waits or is in error."""
        query = (
            "SELECT DISTINCT run_id, version FROM waits WHERE run_id > ? "
            f"ORDER BY run_id LIMIT {PAGE}"
        )
        last = ""
        while rows := self.read(query, (last,)):
            yield from ((row[0], row[1]) for row in rows)
            last = rows[-1][0]

    def audiences(self, prefix: str) -> Iterator[tuple[str, str]]:
        """Each audience with this prefix that something waits for, and its flow version."""
        query = "SELECT audience, version FROM waits WHERE audience > ? ORDER BY audience LIMIT 1"
        last = prefix
        while (rows := self.read(query, (last,))) and rows[0][0].startswith(prefix):
            last = rows[0][0]
            yield last, rows[0][1]

    def due_waits(self, now: int) -> Iterator[WaitKey]:
        query = (
            "SELECT wake, run_id, number FROM waits WHERE wake <= ? "
            f"AND (wake, run_id, number) > (?, ?, ?) ORDER BY wake, run_id, number LIMIT {PAGE}"
        )
        after: Row = (-(2**63), "", 0)
        while rows := self.read(query, (now, *after)):
            yield from ((row[1], row[2]) for row in rows)
            after = rows[-1]

    def lapsed_leases(self, now: int) -> list[WaitKey]:
        rows = self.read("SELECT run_id, number FROM leases WHERE until <= ?", (now,))
        return [(row[0], row[1]) for row in rows]

    def lease(self, key: WaitKey) -> int | None:
        rows = self.read("SELECT until FROM leases WHERE run_id = ? AND number = ?", key)
        return rows[0][0] if rows else None

    def renew_leases(self, keys: Collection[WaitKey], until: int) -> None:
        update = "UPDATE leases SET until = ? WHERE run_id = ? AND number = ?"
        self.write([(update, [(until, *key) for key in keys])])


@lru_cache(maxsize=256)
def joinable(statement: str) -> tuple[str, str, str] | None:
    """If many rows can share the statement: what comes before them, one row, and what after."""
    start, values, rest = statement.partition(" VALUES (")
    if values:
        row, _, end = rest.partition(")")
        return f"{start} VALUES ", f"({row})", end
    if statement == _RELEASE_LEASE:
        return "DELETE FROM leases WHERE (run_id, number) IN (VALUES ", "(?, ?)", ")"
    return None


def closed_engine() -> StoreError:
    return StoreError("This Engine is closed. Open another on the same store.")


def newer_format(where: object, version: int) -> StoreError:
    return StoreError(
        f"{where} has format {version}, and this version of bt_decision reads up to {FORMAT}. "
        "Upgrade bt_decision. The store is untouched."
    )


def wait_order(row: WaitRow) -> tuple[int, int, str, int]:
    return row.due, row.opened, row.run_id, row.number
