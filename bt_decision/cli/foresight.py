"""The options of `btd simulate` and `btd what-if`, and how they are read."""

from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal
from typing import TYPE_CHECKING, Annotated, Any

import typer

from bt_decision.cli import loading
from bt_decision.cli.options import assignments
from bt_decision.errors import InvalidInput

if TYPE_CHECKING:
    from bt_decision.flow import Flow

Texts = list[str] | None


def many(flag: str, metavar: str, text: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=f"{text} Can be repeated.")


RespondOption = Annotated[
    Texts, many("--respond", "NODE=ANSWER", "An answer, or weights: review=approve:8,reject:2.")
]
DelayOption = Annotated[
    Texts, many("--delay", "NODE=TIME", "How long a reply takes: 4h or 1h..3d.")
]
SilentOption = Annotated[Texts, many("--silent", "NODE=SHARE", "The share that gets no reply.")]
FailsOption = Annotated[Texts, many("--fails", "NODE=SHARE", "The share of calls that fails.")]
CostOption = Annotated[Texts, many("--cost", "OUTCOME:LABEL=COST", "Such as approve:reject=5.")]
ReviewCostOption = Annotated[float, typer.Option(help="The cost of one review.")]
SeedOption = Annotated[int, typer.Option(help="One seed gives one result.")]
ScanOption = Annotated[
    str | None,
    typer.Option(metavar="PARAM=RANGE", help="Try each value: 0.4:0.8:0.05, or a list: 1,2,5."),
]
MaxReviewsOption = Annotated[
    str | None, typer.Option(metavar="N", help="For --scan: a limit on reviews, as 120 or 10%.")
]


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
    for pair, cost in assignments(texts).items():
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

    answers, delays, silences, failures = map(assignments, (respond, delay, silent, fails))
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
    ((param, text),) = assignments([scan]).items()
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
