"""The commands that list open waits and give runs what they wait for."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Annotated, Any

import typer

from bt_decision.cli.app import (
    DEFAULT_STORE,
    ByOption,
    Exit,
    FlowsOption,
    JsonOption,
    MaybeByOption,
    ReasonOption,
    RunArgument,
    StoreOption,
    WaitArgument,
    app,
    whole_ids,
)
from bt_decision.cli.loading import assignments, flow_name, open_engine
from bt_decision.cli.output import json_text, print_json, print_note, print_text, safe
from bt_decision.cli.reports import LimitOption, command, first_page, print_waits, report_run
from bt_decision.cli.stopping import clean_stop
from bt_decision.errors import InvalidInput, UnknownFlow, UnknownRun, UnknownWait, did_you_mean

if TYPE_CHECKING:
    from bt_decision import Engine

RolesOption = Annotated[
    list[str] | None,
    typer.Option("--role", metavar="ROLE", help="A role that this person has. Can be repeated."),
]
LeaseOption = Annotated[
    str, typer.Option(metavar="DURATION", help="How long a task stays claimed without a renewal.")
]


@contextmanager
def engine_for(
    wait_id: str, store: str, flows: list[str] | None = None, lease: str = "30s"
) -> Iterator["Engine"]:
    """An engine for a call on one wait. A run's id in its place gets that run's waits listed."""
    with clean_stop(), open_engine(store, flows, lease=lease) as engine:
        try:
            yield engine
        except UnknownWait:
            with suppress(UnknownRun):
                run = engine.get(wait_id)
                listed = "; ".join(f"{wait.id}, for {wait.what}" for wait in run.waits)
                has = f"Its waits: {listed}." if listed else f"It is {run.status}, and has none."
                raise UnknownWait(f'"{wait_id}" is a run, and this needs a wait. {has}') from None
            raise


@app.command()
def inbox(
    store: StoreOption = DEFAULT_STORE,
    roles: Annotated[
        list[str] | None,
        typer.Option("--role", metavar="ROLE", help="Gates for this role. Can be repeated."),
    ] = None,
    by: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="What this person, with those roles, can answer now."),
    ] = None,
    kind: Annotated[
        str | None,
        typer.Option(help="human, task, fact, event, timer, poll, code or effect."),
    ] = None,
    queue: Annotated[str | None, typer.Option(help="This queue's unclaimed tasks.")] = None,
    flow: Annotated[
        str | None, typer.Option("--flow", metavar="NAME", help="Only this flow's.")
    ] = None,
    run_id: Annotated[
        str | None,
        typer.Option("--run", metavar="RUN", callback=whole_ids, help="Only this run's."),
    ] = None,
    limit: LimitOption = None,
    as_json: JsonOption = False,
) -> None:
    """List open waits, the most urgent first."""
    name = flow and flow_name(flow)
    with open_engine(store) as engine:
        waits = first_page(
            lambda most: engine.waits(
                kind, role=roles, by=by, queue=queue, flow=name, run_id=run_id, limit=most
            ),
            limit,
            as_json,
        )
        if name and not waits:
            _require_flow(engine, name)
        _check_names(engine, "role", roles or [], is_empty=not waits)
        _check_names(engine, "queue", [queue] if queue else [], is_empty=not waits)
    if as_json:
        print_json(waits)
    elif waits:
        print_waits(waits)
    elif by and not roles:
        print_text(safe(f"Nothing waits for {by} by name. Add --role for the gates of a role."))
    else:
        is_filtered = any((roles, by, kind, queue, flow, run_id))
        print_text("No open wait matches." if is_filtered else "Nothing is waiting.")
    if not as_json and (gate := next((wait for wait in waits if wait.options), None)):
        role = ["--role", gate.roles[0]] if gate.roles else []
        example = command(store, "answer", gate.id, "OPTION", "--by", by or "NAME", *role)
        print_note(
            f"To see a case: {command(store, 'show', gate.run_id)}\nTo answer it:  {example}"
        )


def _require_flow(engine: "Engine", name: str) -> None:
    """A mistyped name must not pass for an empty inbox."""
    try:
        engine.flow(name)
    except UnknownFlow:
        raise
    except InvalidInput:
        pass  # It has several versions.


def _check_names(engine: "Engine", kind: str, names: list[str], is_empty: bool) -> None:
    """A slip must not pass for an empty list. Another unknown name may be of a flow yet to run."""
    from bt_decision.engine.lookup import roles_and_queues

    known = roles_and_queues(engine)[kind] if names else set()
    for name in sorted(set(names) - known):
        hint = did_you_mean(name, known) or did_you_mean(name.casefold(), known)
        message = f'No flow in this store has the {kind} "{name}".{hint}'
        if hint and is_empty:
            raise InvalidInput(message)
        print_note(safe(message))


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


@app.command()
def claim(
    by: ByOption,
    wait_id: Annotated[str | None, typer.Argument(metavar="[WAIT]", help="A wait's id.")] = None,
    queue: Annotated[str | None, typer.Option(help="Claim this queue's most urgent task.")] = None,
    roles: RolesOption = None,
    lease: LeaseOption = "10m",
    store: StoreOption = DEFAULT_STORE,
    as_json: JsonOption = False,
) -> None:
    """Take a gate or a task, so that nobody else does.

    It prints the wait, with a task's arguments. The exit code is 1 if the queue has no task.
    """
    if (wait_id is None) == (queue is None):
        raise typer.BadParameter("Give either a WAIT or --queue.")
    with engine_for(wait_id or "", store, lease=lease) as engine:
        if wait_id is None:
            wait = engine.claim_task(str(queue), by)
            if wait is None:
                _check_names(engine, "queue", [str(queue)], is_empty=True)
        else:
            wait = next(w for w in engine.claim(wait_id, by, roles or ()).waits if w.id == wait_id)
    if as_json:
        print_json(wait)
    elif wait is None:
        print_text(safe(f'The queue "{queue}" has no unclaimed task.'))
    else:
        print_text(safe(f"{wait.id}  claimed by {by}: {wait.what}"))
        if wait.kind == "task":
            print_text(f"  arguments        {json_text(wait.args)}")
            print_text(f"  idempotency key  {wait.idempotency_key}")
            print_note(safe(f"Complete, fail or renew it within {lease}."))
    if wait is None:
        raise typer.Exit(Exit.FINDINGS)


@app.command()
def renew(
    wait_id: WaitArgument,
    by: ByOption,
    lease: LeaseOption = "10m",
    store: StoreOption = DEFAULT_STORE,
    as_json: JsonOption = False,
) -> None:
    """Extend the lease on a claimed task."""
    with engine_for(wait_id, store, lease=lease) as engine:
        engine.renew(wait_id, by)
    if as_json:
        print_json({"id": wait_id, "claimed_by": by, "lease": lease})
    else:
        print_text(safe(f"{wait_id}  claimed by {by}, for {lease} from now"))


@app.command()
def release(
    wait_id: WaitArgument,
    by: ByOption,
    store: StoreOption = DEFAULT_STORE,
    as_json: JsonOption = False,
) -> None:
    """Give back a claimed gate or task."""
    with engine_for(wait_id, store) as engine:
        report_run(engine, engine.release(wait_id, by), store, as_json)


@app.command()
def reassign(
    wait_id: WaitArgument,
    by: ByOption,
    to: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Who is to have it. Can be repeated."),
    ] = None,
    roles: Annotated[
        list[str] | None,
        typer.Option("--role", metavar="ROLE", help="The role to have it. Can be repeated."),
    ] = None,
    reason: ReasonOption = None,
    flows: FlowsOption = None,
    store: StoreOption = DEFAULT_STORE,
    as_json: JsonOption = False,
) -> None:
    """Move a gate to other people or another role."""
    if not to and not roles:
        raise InvalidInput("Say who is to have the gate, with --to or --role.")
    with engine_for(wait_id, store, flows) as engine:
        run = engine.reassign(wait_id, to, role=roles, by=by, reason=reason)
        report_run(engine, run, store, as_json)
