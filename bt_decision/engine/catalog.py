"""The flow versions that an engine knows: those it was given, and those rebuilt from the store."""

from functools import lru_cache
from threading import Lock

from bt_decision.errors import InvalidInput, UnknownFlow, did_you_mean
from bt_decision.flow import Flow, require_flow
from bt_decision.journal import Journal


class Catalog:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self.given: dict[str, Flow] = {}
        # Versions whose spec this engine knows to be in the journal.
        self.saved: set[str] = set()
        self._adding = Lock()
        self._rebuilt = lru_cache(maxsize=256)(self._rebuild)

    def add(self, flow: Flow | str) -> Flow:
        if isinstance(flow, str):
            return self.find(flow)
        require_flow(flow)
        if self.given.get(flow.version) is not flow:
            with self._adding:  # Replaced whole, since other threads read it without a lock.
                others = {v: f for v, f in self.given.items() if v != flow.version}
                self.given = others | {flow.version: flow}
                self._rebuilt.cache_clear()
        return flow

    def version(self, version: str) -> Flow:
        return self.given.get(version) or self._rebuilt(version)

    def find(self, name: str) -> Flow:
        """The flow with this name that the engine was last given, or the stored one meant by it.

        A stored flow is named by the start of its version, or by its name if it has one version.
        """
        for flow in reversed(self.given.values()):
            if flow.name == name:
                return flow
        known = dict(self._journal.versions()) | {v: f.name for v, f in self.given.items()}
        found = [v for v, n in known.items() if n == name or (len(name) > 3 and v.startswith(name))]
        if len(found) == 1:
            return self.version(found[0])
        if found:
            versions = ", ".join(version[:8] for version in found)
            raise InvalidInput(f'"{name}" has several versions. Name one of {versions}.')
        raise UnknownFlow(f'No flow is called "{name}".{did_you_mean(name, known.values())}')

    def _rebuild(self, version: str) -> Flow:
        return Flow.from_stored(self._journal.spec(version), list(self.given.values()))
