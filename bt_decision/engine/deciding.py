"""The calls that start runs and give them what they wait for."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from pydantic import BaseModel

from bt_decision.core import corrections, mailbox
from bt_decision.core.state import OpenWait, RunState
from bt_decision.core.values import Fields
from bt_decision.engine import batches, starting
from bt_decision.engine.addressing import address, gate_of
from bt_decision.engine.arguments import identifier, names, new_run_id, prose, signature
from bt_decision.engine.runner import Cause
from bt_decision.engine.starting import Started
from bt_decision.engine.store import Store
from bt_decision.errors import Conflict, ErasedRun, InvalidInput, StaleFacts, StoreError
from bt_decision.flow import Flow
from bt_decision.flow.validation import revalidated, validate
from bt_decision.run import Run, digest_of_facts, facts_shown
from bt_decision.words import counted

Case = Mapping[str, Any] | BaseModel


class Deciding(Store):
    def start(
        self, flow: Flow | str, case: Case, id: str | None = None, by: str | None = None
    ) -> Run:
        """Take a case as far as it can go. Starting an id again returns that run."""
        flow = self._runner.catalog.add(flow)
        run_id = new_run_id() if id is None else identifier(id, "A run's id")
        started = starting.start_one(
            self._runner, flow, run_id, case, self._opening(by), id is None
        )
        assert started.run is not None
        return started.run

    def start_many(
        self,
        flow: Flow | str,
        cases: Iterable[Any],
        id_field: str | None = None,
        by: str | None = None,
        *,
        batch_size: int = batches.LARGEST_BATCH,
    ) -> list[Run]:
        """Start many runs, which share their commits. If any case is invalid, none is started."""
        flow = self._runner.catalog.add(flow)
        checked = starting.check_all(self._runner, flow, cases, id_field)
        runs, errors = [], []
        for _, run, error, _ in self.start_each(flow, checked, by, batch_size=batch_size):
            if run is None:
                errors.append(error)
            else:
                runs.append(run)
        if errors:
            count = f"Of {counted(len(checked), 'case')}, {len(errors):,} did not start."
            raise Conflict(starting.listed(count, errors, len(errors)))
        return runs

    def start_each(
        self,
        flow: Flow | str,
        cases: Iterable[Any],
        by: str | None = None,
        *,
        batch_size: int = batches.LARGEST_BATCH,
    ) -> Iterator[Started]:
        """Stream (id, case) pairs through a flow, in bounded memory. A bad case costs no other."""
        flow = self._runner.catalog.add(flow)
        largest = min(batch_size, batches.LARGEST_BATCH)
        return batches.start_each(self._runner, flow, cases, self._opening(by), largest)

    def _opening(self, by: str | None) -> Fields:
        """What a start is given besides its case."""
        if not self._mode_checked:
            if self._journal.is_dry_run() not in (None, self._dry_run):
                kind = "real runs" if self._dry_run else "dry runs"
                raise StoreError(f"This store holds {kind}, and the two do not mix. Use another.")
            self._mode_checked = True
        return signature(by) | {"dry_run": True} if self._dry_run else signature(by)

    def answer(
        self,
        wait_id: str,
        option: str,
        by: str,
        roles: Sequence[str] = (),
        reason: str | None = None,
        *,
        form: Case | None = None,
        seen: str | None = None,
    ) -> Run:
        """A person's answer to a gate. The caller vouches for `by` and `roles`.

        With `seen`, from the Wait that they were shown, it is refused if a fact has come since.
        """
        given = {"option": identifier(option, "An option"), "roles": names(roles, "A role")}
        given |= signature(identifier(by, "by"), reason)

        def complete(run: RunState, wait: OpenWait | None) -> Fields:
            if wait is None:  # Its form is needed only to tell a repeat from another answer.
                gate = None if form is None else gate_of(self._runner, run, wait_id)
            else:
                gate = run.program.at(wait.slot)
                if seen and seen != digest_of_facts(run, facts_shown(run, wait)):
                    raise StaleFacts(
                        f'The facts of "{wait_id}" have changed since they were shown. '
                        "Look again, then answer."
                    )
                if form is not None and not gate.spec.form:
                    raise InvalidInput(f'Wait "{wait_id}" has no form.')
            if (
                gate is None
                or not gate.spec.form
                or (form is None and option not in gate.spec.passing)
            ):
                return {}
            model = self._runner.catalog.version(gate.program.version).form_of(gate)
            return {"form": run.freeze(validate(model, form or {}, "The form"), "form")}

        return Run.keeping(address(self._runner, wait_id, "answer", ("human",), given, complete))

    def complete(self, wait_id: str, result: Any = None, by: str | None = None) -> Run:
        """The result of a task. It is stored under the AsyncAction's name."""

        def frozen(run: RunState, wait: OpenWait | None) -> Fields:
            return {"value": run.freeze(result, "result")}

        return Run.keeping(
            address(self._runner, wait_id, "result", ("task", "effect"), signature(by), frozen)
        )

    def fail(self, wait_id: str, error: str | BaseException, by: str | None = None) -> Run:
        """A task could not be done. That is a fault, never a FAILURE."""
        text = error if isinstance(error, str) else f"{type(error).__name__}: {error}"
        given = {"error": prose(text[:2000], "An error"), **signature(by)}
        return Run.keeping(address(self._runner, wait_id, "failure", ("task", "effect"), given))

    def send(self, run_id: str, event: str, payload: Any = None, key: str | None = None) -> Run:
        """An outside event. Sending a `key` again changes nothing, even after the run has ended."""
        named = {"event": identifier(event, "An event's name")}
        if key is not None:
            named["key"] = identifier(key, "A key")

        def prepare(run: RunState) -> Cause | None:
            given = named | {"payload": run.freeze(payload, "payload")}
            return None if mailbox.is_repeat(run, given) else ("event", given)

        return Run.keeping(self._runner.apply(run_id, prepare))

    def provide(
        self,
        run_id: str,
        facts: Mapping[str, Any],
        by: str | None = None,
        reason: str | None = None,
    ) -> Run:
        """New or corrected input fields. A correction makes the run think again from its root."""
        signed = signature(by, reason)

        def prepare(run: RunState) -> Cause | None:
            if run.erased:
                raise ErasedRun(f'Run "{run.id}" is over, and its data was erased.')
            model = self._runner.catalog.version(run.program.version).input
            changes = corrections.differences(run, revalidated(model, run, facts))
            return ("facts", {"input": changes, **signed}) if changes else None

        return Run.keeping(self._runner.apply(run_id, prepare))
