"""Reports: the .sql files in sql/reports.

A file's first comment is its title. A comment `-- $name = JSON  -- Meaning.` declares a param.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from math import isfinite
from typing import Any

from bt_decision.core.times import to_iso, to_micros
from bt_decision.core.values import decode
from bt_decision.errors import InvalidInput, did_you_mean
from bt_decision.ledger.ledger import Ledger
from bt_decision.ledger.result import Result
from bt_decision.ledger.scripts import FOLDER, literal, script

_PARAM = re.compile(r"^-- \$(\w+) = (.+?)  -- (.+)\n", re.MULTILINE)
_VERSIONS = (
    "SELECT flow, outcomes, json_keys(spec, '$.input.properties') AS fields FROM flow_versions"
)
_UNJUDGED = """
SELECT DISTINCT flow, outcomes FROM flow_versions
WHERE NOT list_has_any(outcomes, $1) AND flow = coalesce($2, flow)
  AND version IN (SELECT version FROM stored.runs WHERE label IS NOT NULL)
ORDER BY ALL
"""
AUC_NOTE = (
    "An auc near 1 means that high values go with bad cases, near 0 that they go with good ones, "
    "and 0.5 that the signal does not tell them apart."
)


class Report(Result):
    """A report's rows. `sql` gives them in any DuckDB client. `notes` explain its figures."""

    def __init__(self, name: str, title: str, sql: str, result: Result, notes: list[str]) -> None:
        super().__init__(result.columns, result.types, result.fetchall())
        self.name, self.title, self.sql, self.notes = name, title, sql, notes

    def _count(self) -> str:
        return " ".join([super()._count(), *self.notes])


@dataclass(frozen=True)
class Template:
    name: str
    title: str
    defaults: dict[str, Any]
    meanings: dict[str, str]
    text: str

    def values(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Every param's value. Text, as from a command line, is read as the param's type."""
        for name in given.keys() - self.defaults.keys():
            hint = did_you_mean(name, self.defaults) or f" It has: {', '.join(self.defaults)}."
            raise InvalidInput(f'The report "{self.name}" has no param "{name}".{hint}')
        values = self.defaults | {
            name: _read(name, value, self.defaults[name])
            for name, value in given.items()
            if value is not None
        }
        for name, meaning in self.meanings.items():
            if values[name] is None and meaning.endswith("Required."):
                raise InvalidInput(f'The report "{self.name}" needs {name}=. {meaning}')
        return values

    def sql(self, values: Mapping[str, Any]) -> str:
        """The query with its params written in."""
        body = _PARAM.sub("", self.text)
        return re.sub(r"\$([a-z_]+)", lambda found: _written(values[found[1]]), body)


def names() -> list[str]:
    return sorted(file.name.removesuffix(".sql") for file in (FOLDER / "reports").iterdir())


def template(name: str) -> Template:
    if name not in names():
        hint = did_you_mean(str(name), names()) or f" There are: {', '.join(names())}."
        raise InvalidInput(f'No report is called "{name}".{hint}')
    text = script(f"reports/{name}")
    params = _PARAM.findall(text)
    defaults = {param: decode(default) for param, default, _ in params}
    title = text.partition("\n")[0].removeprefix("-- ").removesuffix(".")
    return Template(name, title, defaults, {param: meaning for param, _, meaning in params}, text)


def run(ledger: Ledger, report: Template, values: dict[str, Any]) -> Report:
    from bt_decision.ledger.querying import ask

    sql = report.sql(values)
    with ledger.reading() as db:
        _check_names(report, values, ask(db, _VERSIONS, None))
        unjudged = ask(db, _UNJUDGED, [values["good"], values["flow"]]) if "good" in values else ()
        notes = [
            f'The flow "{flow}" has no outcome "{", ".join(values["good"])}", so its bad cases are '
            f"unknown. Say with good= which outcomes are good, of: {', '.join(outcomes)}."
            for flow, outcomes in unjudged
        ]
        result = ask(db, sql, None)
    if "auc" in result.columns and any(row["auc"] is not None for row in result.dicts()):
        notes.append(AUC_NOTE)
    return Report(report.name, report.title, sql, result, notes)


def _check_names(report: Template, values: Mapping[str, Any], versions: Result) -> None:
    """A misspelt flow, outcome or field would otherwise give an empty or misleading report."""
    known = versions.dicts()
    _require(values["flow"], "flow", {version["flow"] for version in known})
    chosen = [version for version in known if values["flow"] in (None, version["flow"])]
    if values.get("good") != report.defaults.get("good"):
        for outcome in values["good"]:
            _require(outcome, "outcome", {o for version in chosen for o in version["outcomes"]})
    if report.name == "by-field":
        fields = {field for version in chosen for field in version["fields"] or ()}
        _require(values["field"].partition(".")[0], "input field", fields)


def _require(name: str | None, what: str, known: set[str]) -> None:
    if name is not None and name not in known:
        hint = did_you_mean(name, known) or f" It has: {', '.join(sorted(known)) or 'none'}."
        raise InvalidInput(f'The ledger has no {what} "{name}".{hint}')


def _read(name: str, value: Any, default: Any) -> Any:
    try:
        if name == "now":
            return to_iso(to_micros(datetime.fromisoformat(value) if type(value) is str else value))
        if isinstance(default, list):
            return [
                str(item).strip() for item in (value.split(",") if type(value) is str else value)
            ]
        if default is None:
            return str(value)
        number = float(value)
    except (TypeError, ValueError):
        raise InvalidInput(f"{name} cannot be {value!r:.60}.") from None
    if not isfinite(number) or number < 0:
        raise InvalidInput(f"{name} must be a number of 0 or more, not {value!r:.60}.")
    return int(number) if number.is_integer() else number


def _written(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(literal, value))}]"
    if value is None:
        return "NULL::VARCHAR"
    return literal(value) if isinstance(value, str) else repr(value)
