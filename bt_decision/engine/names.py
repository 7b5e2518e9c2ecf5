"""Telling a mistyped flow, role or queue from one that merely has no work."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Literal, NamedTuple

from bt_decision.calling import log
from bt_decision.engine.runner import Runner
from bt_decision.errors import BTError, did_you_mean
from bt_decision.words import visible

NameKind = Literal["flow", "role", "queue"]
_MOST_WARNED = 10_000


class UnknownName(NamedTuple):
    message: str
    is_near_miss: bool


class NamesInUse:
    """The names, roles and queues of an engine's flows, stored or given.

    Any other may belong to a flow that is yet to come, so the engine warns and never refuses.
    """

    def __init__(self, runner: Runner) -> None:
        self.warns = True
        self._runner = runner
        self._known = {"flow": set[str](), "role": set[str](), "queue": set[str]()}
        self._versions, self._warned = set[str](), set[tuple[str, str]]()

    def unknown(self, kind: NameKind, names: Iterable[str]) -> list[UnknownName]:
        others = set(names) - self._known[kind]
        known = self._learn(kind) if others else set()
        found = []
        for name in sorted(others - known):
            hint = did_you_mean(name, known) or did_you_mean(name.casefold(), known)
            what = "name" if kind == "flow" else kind
            message = f'No flow in this store has the {what} "{name:.256}".{hint}'
            found.append(UnknownName(message, bool(hint)))
        return found

    def warn(self, kind: NameKind, names: Iterable[str]) -> None:
        """Each name is looked at once, so that an idle poll reads nothing more."""
        new = [name for name in names if (kind, name) not in self._warned]
        if new and self.warns and len(self._warned) < _MOST_WARNED:
            self._warned.update((kind, name) for name in new)
            for message, is_near_miss in self.unknown(kind, new):
                # People have many roles that are no concern of any flow.
                if is_near_miss or kind != "role":
                    log.warning("%s", visible(message))

    def _learn(self, kind: NameKind) -> set[str]:
        journal, catalog, known = self._runner.journal, self._runner.catalog, self._known
        for version in {*dict(journal.versions()), *catalog.given} - self._versions:
            with suppress(BTError):  # A version that cannot be read must not stop a worker.
                program = catalog.version(version).program
                known["flow"].add(program.name)
                for node in program.nodes:
                    for people in (node.spec, *getattr(node.spec, "escalate", ())):
                        known["role"].update(getattr(people, "roles", ()))
                    if hasattr(node.spec, "queue"):
                        known["queue"].add(node.spec.queue or node.name)
                self._versions.add(version)
        # A gate may have been reassigned to a role that no flow names.
        assigned = journal.audiences("role:") if kind == "role" else ()
        return known[kind] | {audience.removeprefix("role:") for audience, _ in assigned}
