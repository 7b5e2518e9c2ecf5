"""Read-only look-ups by which the commands catch a slip: a file run before, a mistyped name."""

import re
from collections.abc import Collection, Iterator, Sequence

from pydantic import BaseModel

from bt_decision.core.record import read_head, read_payload
from bt_decision.core.values import Fields, encode
from bt_decision.engine.store import Store
from bt_decision.errors import InvalidInput
from bt_decision.flow import Flow
from bt_decision.flow.validation import freeze_fields
from bt_decision.journal.journal import PAGE, Journal, Row

_STARTS = "SELECT run_id, head, payload FROM steps WHERE seq = 0 AND"
# A spreadsheet saves 12.50 as 12.5.
_IDLE_ZEROS = re.compile(rb'("\$decimal":"-?\d+)(?:\.0*|(\.\d*?)0+)"')


def ids_starting(journal: Journal, prefix: str) -> list[str]:
    query = "SELECT run_id FROM steps WHERE seq = 0 AND run_id BETWEEN ? AND ? ORDER BY run_id"
    return [row[0] for row in journal.read(query, (prefix, prefix + "\U0010ffff"))]


class StartedInputs:
    """What a flow's runs were started with, as keys that are equal for equal cases.

    A key covers the fields that every version has. Erased runs have none.
    """

    def __init__(self, engine: Store, flow: Flow, without: Collection[str]) -> None:
        self._runner, self._journal, self._flow = engine._runner, engine._journal, flow
        self._versions = {v for v, name in self._journal.versions() if name == flow.name}
        fields = set(flow.program.inputs).difference(without)
        for version in self._versions:
            fields.intersection_update(engine.flow(version).program.inputs)
        self._fields = list(fields)

    def __bool__(self) -> bool:
        return bool(self._versions and self._fields)

    def key(self, case: BaseModel) -> int | None:
        try:
            return self._key(freeze_fields(self._runner.new_run(self._flow, "", 0), case))
        except InvalidInput:
            return None

    def existing(self, run_ids: Sequence[str]) -> set[str]:
        return self._journal.existing(run_ids)

    def of(self, run_ids: Sequence[str]) -> dict[str, int]:
        query = f"{_STARTS} run_id IN ({', '.join('?' * len(run_ids))})"
        return dict(self._keyed(self._journal.read(query, run_ids))) if run_ids else {}

    def starting(self, prefix: str) -> Iterator[tuple[str, int]]:
        """The id and the key of each run whose id has this prefix."""
        query, last = f"{_STARTS} run_id > ? ORDER BY run_id LIMIT {PAGE}", prefix
        while rows := [r for r in self._journal.read(query, (last,)) if r[0].startswith(prefix)]:
            yield from self._keyed(rows)
            last = rows[-1][0]

    def _keyed(self, rows: list[Row]) -> Iterator[tuple[str, int]]:
        for run_id, head, payload in rows:
            if payload is not None and read_head(head).version in self._versions:
                yield run_id, self._key(read_payload(payload).events[0]["input"])

    def _key(self, fields: Fields) -> int:
        content = encode(list(map(fields.get, self._fields)))
        return hash(_IDLE_ZEROS.sub(rb'\1\2"', content) if b"$decimal" in content else content)
