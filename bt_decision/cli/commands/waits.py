"""The commands that give runs what they wait for."""

from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, Any

import typer

from bt_decision.cli.app import app
from bt_decision.cli.loading import open_engine
from bt_decision.cli.options import (
    DEFAULT_STORE,
    ByOption,
    FlowsOption,
    JsonOption,
    MaybeByOption,
    ReasonOption,
    RolesOption,
    RunArgument,
    StoreOption,
    WaitArgument,
    assignments,
)
from bt_decision.cli.reports import report_run
from bt_decision.cli.stopping import clean_stop
from bt_decision.cli.waiting import engine_for
from bt_decision.errors import UnknownRun

if TYPE_CHECKING:
    from bt_decision import Engine


@app.command()
def answer(
    wait_id: WaitArgument,
    option: Annotated[str, typer.Argument(metavar="OPTION", help="One of the gate's options.")],
    by: ByOption,
    roles: RolesOption = None,
    reason: ReasonOption = None,
    form: Annotated[
        list[str] | None,
        typer.Option(metavar="FIELD=VALUE", help="A field of the gate's form. Can be repeated."),
    ] = None,
    seen: Annotated[
        str | None,
        typer.Option(metavar="DIGEST", help="From inbox --json. Refuse if a fact has come since."),
    ] = None,
    flows: FlowsOption = None,
    store: StoreOption = DEFAULT_STORE,
    as_json: JsonOption = False,
) -> None:
    """Give a person's answer to a gate."""
    texts = assignments(form)
    with engine_for(wait_id, store, flows) as engine:
        filled = _form(engine, wait_id, texts) if texts else None
        run = engine.answer(wait_id, option, by, roles or (), reason, form=filled, seen=seen)
        report_run(engine, run, store, as_json)


def _form(engine: "Engine", wait_id: str, texts: dict[str, str]) -> dict[str, Any]:
    """The form's values. Where there is no such gate or form, the engine says so."""
    from bt_decision.cli.values import read_fields

    with suppress(UnknownRun):
        run = engine.get(wait_id.rpartition(":")[0])
        flow, events = engine.flow(run.version), engine.events(run.id)
        paths = {event.path for event in events if event.payload.get("wait") == wait_id}
        for node in flow.program.nodes:
            if node.path in paths and getattr(node.spec, "form", None):
                return read_fields(flow.form_of(node), texts)
    return texts


@app.command()
def complete(
    wait_id: WaitArgument,
    result: Annotated[
        str, typer.Argument(metavar="[RESULT]", help="JSON, or @file.json.")
    ] = "null",
    by: MaybeByOption = None,
    flows: FlowsOption = None,
    store: StoreOption = DEFAULT_STORE,
    as_json: JsonOption = False,
) -> None:
    """Give the result of a task."""
    from bt_decision.cli.values import json_value

    value = json_value(result, "The result")
    with engine_for(wait_id, store, flows) as engine:
        report_run(engine, engine.complete(wait_id, value, by), store, as_json)


@app.command()
def fail(
    wait_id: WaitArgument,
    error: Annotated[str, typer.Argument(metavar="ERROR", help="What went wrong.")],
    by: MaybeByOption = None,
    flows: FlowsOption = None,
    store: StoreOption = DEFAULT_STORE,
    as_json: JsonOption = False,
) -> None:
    """Report that a task could not be done."""
    with engine_for(wait_id, store, flows) as engine:
        report_run(engine, engine.fail(wait_id, error, by), store, as_json)


@app.command()
def provide(
    run_id: RunArgument,
    facts: Annotated[
        list[str], typer.Argument(metavar="FIELD=VALUE...", help="Fields of the flow's input.")
    ],
    by: MaybeByOption = None,
    reason: ReasonOption = None,
    flows: FlowsOption = None,
    store: StoreOption = DEFAULT_STORE,
    as_json: JsonOption = False,
) -> None:
    """Supply a missing fact, or correct one."""
    from bt_decision.cli.values import read_fields

    texts = assignments(facts)
    with clean_stop(), open_engine(store, flows) as engine:
        values = read_fields(engine.flow(engine.get(run_id).version).input, texts)
        report_run(engine, engine.provide(run_id, values, by, reason), store, as_json)


@app.command()
def send(
    run_id: RunArgument,
    event: Annotated[str, typer.Argument(metavar="EVENT", help="The event's name.")],
    payload: Annotated[
        str, typer.Argument(metavar="[PAYLOAD]", help="JSON, or @file.json.")
    ] = "null",
    key: Annotated[str | None, typer.Option(help="Sending a key again changes nothing.")] = None,
    flows: FlowsOption = None,
    store: StoreOption = DEFAULT_STORE,
    as_json: JsonOption = False,
) -> None:
    """Send an outside event to a run."""
    from bt_decision.cli.values import json_value

    value = json_value(payload, "The payload")
    with clean_stop(), open_engine(store, flows) as engine:
        report_run(engine, engine.send(run_id, event, value, key), store, as_json)
