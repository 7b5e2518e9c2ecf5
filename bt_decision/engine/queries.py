"""The calls that ask the ledger, label runs and copy the store."""

from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from bt_decision.core.times import to_datetime
from bt_decision.engine.arguments import signature
from bt_decision.engine.labelling import Labelled, label_each
from bt_decision.engine.store import Store
from bt_decision.ledger import Report, Result, reports
from bt_decision.ledger.result import Params


class Queries(Store):
    def sql(self, query: str, params: Params = None) -> Result:
        """Ask the ledger, which first catches up. `params` fill in each ? or $name."""
        return self._ledger.sql(query, params)

    def report(self, name: str, /, **params: Any) -> Report:
        """One of the reports that docs/ledger.md lists, such as "boundaries"."""
        template = reports.template(name)
        if "now" in template.defaults and params.get("now") is None:
            params["now"] = to_datetime(self._runner.now())
        return reports.run(self._ledger, template, template.values(params))

    def label(
        self, run_id: str, outcome: str | None, by: str | None = None, reason: str | None = None
    ) -> None:
        """Record the outcome that would have been right. The latest counts; None removes it."""
        for error in self.label_many([(run_id, outcome)], by, reason).refused.values():
            raise error

    def label_many(
        self,
        labels: Mapping[str, str | None] | Iterable[tuple[str, str | None]],
        by: str | None = None,
        reason: str | None = None,
    ) -> Labelled:
        """Label runs by id, in shared commits. One that is refused costs no other."""
        pairs = labels.items() if isinstance(labels, Mapping) else labels
        return label_each(self._runner, pairs, signature(by, reason))

    def export(
        self,
        path: str | PathLike[str],
        what: str | None = None,
        format: str = "parquet",
        *,
        overwrite: bool = False,
    ) -> dict[Path, int]:
        """Write a view or a query (by default `runs`) to a .parquet or .csv file, or every view to
        a folder in `format`. Returns each file's number of rows."""
        from bt_decision.ledger import copies

        return copies.export(self._ledger, Path(path), what, format, overwrite)

    def backup(self, folder: str | PathLike[str]) -> int:
        """Copy the store as of one instant, while deciding goes on. Returns the number of steps."""
        from bt_decision.ledger import copies

        return copies.back_up(self._journal, Path(folder))

    def rebuild(self) -> None:
        """Make the ledger anew from the journal."""
        self._ledger.rebuild()
