"""Reading the options of `btd simulate` and `btd what-if`."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bt_decision.cli import loading
from bt_decision.cli.labels import Meanings
from bt_decision.cli.output import print_note, safe
from bt_decision.errors import InvalidInput

if TYPE_CHECKING:
    from bt_decision.engine import Engine
    from bt_decision.flow import Flow

Texts = list[str] | None
OUT_COLUMNS = ("id", "status", "outcome", "reviews", "seconds", "waiting_at", "error")
_BAD_ROWS_SHOWN = 20


def _number(text: str, what: str) -> float:
    """A number, or a percentage as a share."""
    with suppress(ArithmeticError):
        number = Decimal(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
        if number.is_finite():
            return int(number) if number % 1 == 0 else float(number)
    raise InvalidInput(f'{what}: "{text}" is not a number.')


def instant(text: str | None) -> datetime | None:
    """A date or a time. One without a zone is in UTC."""
    try:
        moment = None if text is None else datetime.fromisoformat(text.removesuffix(" UTC"))
    except ValueError:
        raise InvalidInput(f'"{text}" is not a date. Write it as 2027-03-25.') from None
    return moment and moment.replace(tzinfo=moment.tzinfo or UTC)


def costs(texts: Texts) -> dict[tuple[str, str], float] | None:
    table = {}
    for pair, cost in loading.assignments(texts).items():
        outcome, colon, label = pair.partition(":")
        if not colon:
            raise InvalidInput(f'--cost "{pair}={cost}" should have the form OUTCOME:LABEL=COST.')
        table[outcome, label] = _number(cost, "--cost")
    return table or None


def responders(
    flow: "Flow", respond: Texts, delay: Texts, silent: Texts, fails: Texts
) -> dict[str, Any]:
    from bt_decision.analysis.simulation import Person, Service
    from bt_decision.nodes import HumanGate

    answers, delays, silences, failures = map(loading.assignments, (respond, delay, silent, fails))
    models: dict[str, Any] = {}
    for name in {**answers, **delays, **silences, **failures}:
        node = flow.program.find(name)
        low, dots, high = delays.get(name, "0s").partition("..")
        timing: dict[str, Any] = {"delay": (low, high) if dots else low}
        timing["silent"] = _number(silences.get(name, "0"), "--silent")
        if not isinstance(node, HumanGate):
            if name not in answers and any(node.key in other.reads for other in flow.program.nodes):
                raise InvalidInput(
                    f'The flow reads the result of "{name}". Give one with --respond.'
                )
            share = _number(failures.get(name, "0"), "--fails")
            models[name] = Service(_result(answers.get(name, "null")), fails=share, **timing)
        elif name not in answers or name in failures:
            raise InvalidInput(f'"{name}" is a gate: it needs --respond, and takes no --fails.')
        else:
            models[name] = Person(_answers(answers[name], node.spec.options), **timing)
    return models


def _result(text: str) -> Any:
    """JSON, or else the text itself, unless it was plainly meant as JSON."""
    from bt_decision.cli.values import json_value

    try:
        return json_value(text, "--respond")
    except InvalidInput:
        if text.lstrip()[:1] in tuple('{["@') or text in ("True", "False", "None"):
            raise
        return text


def _answers(text: str, options: list[str]) -> Any:
    """An option, options in turn (`more,approve`), or options with weights."""
    parts = [text] if text in options else [part.strip() for part in text.split(",")]
    if all(part in options or ":" not in part for part in parts):
        return parts
    pairs = (part.rpartition(":") for part in parts)
    return {option: _number(weight, "--respond") for option, _, weight in pairs}


def scanned(flow: "Flow", scan: str | None, max_reviews: str | None) -> dict[str, Any] | None:
    from bt_decision.analysis.simulation.scanning import MOST_VALUES

    if scan is None:
        if max_reviews is not None:
            raise InvalidInput("--max-reviews limits a scan. Name its param with --scan.")
        return None
    ((param, text),) = loading.assignments([scan]).items()
    texts = text.split(",")
    if len(texts) == 1 and ":" in text:
        low, high, *given = (Decimal(str(_number(part, "--scan"))) for part in text.split(":"))
        step = given[0] if given else (high - low) / 10
        if len(given) > 1 or step <= 0 or not 0 <= (high - low) / step < MOST_VALUES:
            raise InvalidInput(f"--scan takes LOW:HIGH:STEP, with at most {MOST_VALUES:,} values.")
        texts = [f"{(low + step * n).normalize():f}" for n in range(int((high - low) / step) + 1)]
    values = [loading.read_params(flow, [f"{param}={one}"])[param] for one in texts]
    limit = None if max_reviews is None else _number(max_reviews, "--max-reviews")
    if limit is not None and limit >= 1 and str(max_reviews).endswith("%"):
        limit = None
    return {"param": param, "values": values, "max_reviews": limit}


def tried_flow(engine: "Engine", source: str | None) -> "Flow":
    """The flow that FLOW names. A name alone, or nothing, means the version last started."""
    if source is not None and loading.is_code(source):
        return loading.load_flow(source)
    query = "SELECT flow, arg_max(version, position) FROM runs GROUP BY flow ORDER BY flow"
    latest: dict[str, str] = dict(engine.sql(query).fetchall())
    if source is None and len(latest) != 1:
        names = f"Name one of: {', '.join(latest)}." if latest else "`btd run` records some."
        raise InvalidInput(f"The store has runs of {len(latest)} flows. {names}")
    name = source or next(iter(latest))
    return engine.flow(latest.get(name, name))


class Rows:
    """Reports bad rows and passes the others on, with their labels as outcomes."""

    def __init__(self, path: Path | None, label: str, meanings: Meanings) -> None:
        self.path, self.label, self.meanings, self.bad = path, label, meanings, 0

    def good(self, rows: Iterable[Any]) -> Iterator[Any]:
        from bt_decision.cases import BadRow

        for row in rows:
            if type(row) is BadRow:
                self.bad += 1
                if self.bad <= _BAD_ROWS_SHOWN:
                    print_note(safe(f"{self.path}: {row}"))
            elif self.meanings and (cell := row.kept.get(self.label)):
                yield row._replace(kept={self.label: self.meanings.of(cell)})
            else:
                yield row


def counting(cases: Iterable[Any], done: Callable[[float], None]) -> Iterator[Any]:
    for number, case in enumerate(cases):
        if number < 256 or not number % 256:
            done(number)
        yield case


def outcome_file(stack: ExitStack, out: Path | None, cases: Path | None) -> Any:
    from bt_decision.cases import write_csv
    from bt_decision.cli.batch import check_out

    if out is None:
        return None
    check_out(out, cases or Path(), (), OUT_COLUMNS)
    return stack.enter_context(write_csv(out, OUT_COLUMNS))
