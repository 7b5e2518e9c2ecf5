"""Finding open waits, and the calls that say whose they are."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from heapq import merge
from itertools import groupby, islice

from bt_decision.core.state import RunState
from bt_decision.core.times import to_micros
from bt_decision.engine.addressing import address, claim_offered, closed_error
from bt_decision.engine.arguments import count, identifier, names, run_of, signature
from bt_decision.engine.names import NamesInUse
from bt_decision.engine.operations import offered
from bt_decision.engine.store import Store
from bt_decision.errors import InvalidInput, NotAllowed, did_you_mean
from bt_decision.journal.index import ANYONE, NEVER, WaitRow
from bt_decision.journal.journal import PAGE, START, Row, wait_order
from bt_decision.nodes import assignment
from bt_decision.run import Run, Wait, public_wait

KINDS = ("human", "task", "fact", "event", "timer", "poll", "code", "effect")


class Inbox(Store):
    @cached_property
    def _names(self) -> NamesInUse:
        return NamesInUse(self._runner)

    def waits(
        self,
        kind: str | None = None,
        *,
        role: str | Sequence[str] | None = None,
        by: str | None = None,
        queue: str | None = None,
        flow: str | None = None,
        run_id: str | None = None,
        limit: int | None = None,
        after: Wait | None = None,
    ) -> list[Wait]:
        """Open waits, by deadline and then by age.

        `role` lists the gates assigned to a role. With `by`, it lists what that person, having
        those roles, could answer now. `queue` lists its unclaimed tasks. For the next page, pass
        the last wait of this one as `after`.
        """
        if kind is not None and kind not in KINDS:
            hint = did_you_mean(str(kind), KINDS) or f" The kinds are {', '.join(KINDS)}."
            raise InvalidInput(f'No wait is of kind "{kind}".{hint}')
        roles = names(role, "A role")
        limit, by = count(limit), signature(by).get("by")
        start: Row = START
        if after is not None and not isinstance(after, Wait):
            raise InvalidInput(f"after takes the last Wait of a page, not {after!r:.60}.")
        if after is not None:
            due = NEVER if after.due is None else to_micros(after.due)
            start = due, to_micros(after.opened_at), after.run_id, int(after.id.rpartition(":")[2])
        audiences = [f"role:{name}" for name in roles] + ([f"queue:{queue}"] if queue else [])
        if by is not None:
            audiences += [f"person:{assignment.person(by)}", ANYONE]
        rows = self._rows(kind, audiences, run_id, start, min(limit or PAGE, PAGE))
        found = list(islice(self._load_waits(rows, flow, by, roles), limit))
        if not found:
            self._names.warn("flow", [str(flow)] if flow else [])
            self._names.warn("queue", [str(queue)] if queue else [])
            # With `by`, they are whatever roles the person has, and nobody typed them.
            self._names.warn("role", roles if by is None else [])
        return found

    def _rows(
        self, kind: str | None, audiences: list[str], run_id: str | None, start: Row, page: int
    ) -> Iterator[WaitRow]:
        journal = self._journal
        if run_id is not None:
            run_id = self._runner.load(run_id).id
            own = [row for row in journal.waits_of(run_id) if wait_order(row) > tuple(start)]
            sources = [iter([row for row in own if not audiences or row.audience in audiences])]
        elif audiences:
            sources = [journal.waits(name, start, page) for name in audiences]
        else:
            sources = [
                journal.waits(f"kind:{name}", start, page) for name in ([kind] if kind else KINDS)
            ]
        for _, same in groupby(merge(*sources, key=wait_order), key=wait_order):
            row = next(same)
            if kind in (None, row.kind):
                yield row

    def _load_waits(
        self, rows: Iterator[WaitRow], flow: str | None, by: str | None, roles: list[str]
    ) -> Iterator[Wait]:
        run: RunState | None = None
        for row in rows:
            if flow is not None and self._runner.catalog.version(row.version).name != flow:
                continue
            if run is None or run.id != row.run_id:
                run = self._runner.load(row.run_id)
            found = run.find_wait(f"{run.id}:{row.number}")
            if found is None:  # It has closed since its row was read.
                continue
            wait = found[1]
            if not (by and wait.kind == "human" and assignment.refusal(wait.detail, by, roles)):
                yield public_wait(run, wait)

    def claim(self, wait_id: str, by: str, roles: Sequence[str] = ()) -> Run:
        """Take a gate, so that nobody else answers it, or a task, under a lease: see `renew`."""
        given = {**signature(identifier(by, "by")), "roles": names(roles, "A role")}
        return Run.keeping(address(self._runner, wait_id, "claim", ("human", "task"), given))

    def claim_task(self, queue: str, by: str) -> Wait | None:
        """Claim the most urgent unclaimed task of a queue, if there is one."""
        queue = identifier(queue, "A queue")
        given = {**signature(identifier(by, "by")), "roles": []}
        for key in offered(self._runner, f"queue:{queue}"):
            if found := claim_offered(self._runner, key, given):
                return public_wait(*found)
        self._names.warn("queue", [queue])
        return None

    def renew(self, wait_id: str, by: str) -> None:
        """Extend the lease on a claimed task. Raises WaitCancelled once it is withdrawn."""
        run = self._runner.load(run_of(wait_id))
        found = run.find_wait(wait_id)
        if found is None:
            raise closed_error(self._runner, run, wait_id)
        if not found[1].leased or found[1].detail.get("holder") != by:
            raise NotAllowed(f'{by} does not hold the lease on "{wait_id}", or it has lapsed.')
        until = self._runner.now() + self._runner.leases.length
        self._journal.renew_leases([(run.id, found[1].number)], until)

    def release(self, wait_id: str, by: str) -> Run:
        """Give back a claimed gate, or a claimed task whose work has not begun."""
        given = signature(identifier(by, "by"))
        return Run.keeping(address(self._runner, wait_id, "release", ("human", "task"), given))

    def reassign(
        self,
        wait_id: str,
        to: str | Sequence[str] | None = None,
        *,
        role: str | Sequence[str] | None = None,
        by: str,
        reason: str | None = None,
    ) -> Run:
        """Move a gate to other people or another role. Those named `to` still need the role."""
        given = {"reviewers": names(to, "A reviewer"), "roles": names(role, "A role")}
        if not any(given.values()):
            raise InvalidInput("Say who is to have the gate, with to= or role=.")
        signed = given | signature(identifier(by, "by"), reason)
        self._names.warn("role", given["roles"])
        return Run.keeping(address(self._runner, wait_id, "reassign", ("human",), signed))
