"""btd demo: a ready-made tree from generated cases to decisions, a diagram and SQL."""

from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Annotated, Any

import typer

from bt_decision import trees
from bt_decision.cli.app import app
from bt_decision.cli.commands.console import serve_demo
from bt_decision.cli.loading import open_engine
from bt_decision.cli.options import JsonOption
from bt_decision.cli.output import print_json, print_table, print_text, progress, safe
from bt_decision.cli.reports import command, print_waits, run_data, standing
from bt_decision.errors import InvalidInput
from bt_decision.words import counted

if TYPE_CHECKING:
    from bt_decision import Engine, Run, Wait

_DECISIONS = "select status, outcome, count(*) as runs from runs group by all order by 1, 3 desc, 2"
_DECIDERS = """\
select node as decided_by, payload ->> 'outcome' as outcome, count(*) as times
from events where type = 'decision.made' group by all order by 3 desc, 1, 2"""
_SHOWN = 3


@app.command()
def demo(
    name: Annotated[str, typer.Argument(metavar="[NAME]", help="A ready-made tree.")] = "credit",
    store: Annotated[
        str | None,
        typer.Option(
            metavar="DIR", help="A new folder for the store, in place of a temporary one."
        ),
    ] = None,
    cases: Annotated[int, typer.Option(min=1, max=10_000, help="How many to generate.")] = 200,
    seed: Annotated[int, typer.Option(help="The same seed gives the same cases.")] = 0,
    serve: Annotated[bool, typer.Option("--serve", help="Then open it in the console.")] = False,
    port: Annotated[int, typer.Option(min=0, max=65535, help="For --serve; 0 for any.")] = 8000,
    listing: Annotated[bool, typer.Option("--list", help="List the ready-made trees.")] = False,
    as_json: JsonOption = False,
) -> None:
    """See a ready-made tree at work, on generated cases."""
    from tempfile import mkdtemp

    from bt_decision.cli.playing import fill_store
    from bt_decision.journal import is_url
    from bt_decision.visualize import draw

    if serve and as_json:
        raise typer.BadParameter("--serve prints links for a person, so it takes no --json.")
    if listing:
        _list_trees(as_json)
        return
    tree = trees.load(name)
    if store and (store == ":memory:" or is_url(store)):
        raise InvalidInput("The demo keeps its store and its diagram in a folder. Name one.")
    folder = store or mkdtemp(prefix="btd-demo-")
    with progress(f"Playing {counted(cases, 'case')}"):
        recent = fill_store(tree, folder, cases, seed)
    with open_engine(folder, [tree.flow]) as engine:
        decisions = engine.sql(_DECISIONS).dicts()
        waits = engine.waits("human") or engine.waits()
        answered, run = _answer_one(engine, tree, waits, recent)
        diagram = Path(folder, f"{run.id}.svg")
        draw(tree.flow, run=run).save(diagram)
        tour = {
            "tree": name,
            "store": folder,
            "cases": cases,
            "decisions": decisions,
            "waits": waits,
            "answered": answered,
            "run": run,
            "explanation": str(engine.explain(run.id)),
            "diagram": str(diagram),
            "deciders": engine.sql(_DECIDERS).dicts(),
        }
    if as_json:
        print_json(tour | {"run": run_data(run)})
    else:
        _narrate(tree, tour)
    if serve:
        serve_demo(folder, [tree.flow], port)


def _about(tree: ModuleType) -> str:
    return (tree.__doc__ or "").partition("\n")[0]


def _list_trees(as_json: bool) -> None:
    rows = [{"name": name, "about": _about(trees.load(name))} for name in trees.names()]
    if as_json:
        print_json(rows)
    else:
        _print_rows(rows)


def _answer_one(
    engine: "Engine", tree: ModuleType, waits: "list[Wait]", recent: list[str]
) -> "tuple[Wait | None, Run]":
    """Play the first of today's gates that gets an answer."""
    from bt_decision.cli.playing import is_open, player

    today = set(recent)
    for wait in waits:
        if wait.kind == "human" and wait.run_id in today:
            player(tree)(engine, wait)
            if not is_open(engine, wait):
                return wait, engine.get(wait.run_id)
    return None, engine.get(recent[0])


def _print_rows(rows: list[dict[str, Any]]) -> None:
    if rows:
        print_table(list(rows[0]), [list(row.values()) for row in rows])


def _narrate(tree: ModuleType, tour: dict[str, Any]) -> None:
    name, store, run, waits = tour["tree"], tour["store"], tour["run"], tour["waits"]
    print_text(_about(tree))
    print_text(
        f"\n== Decisions on {counted(tour['cases'], 'generated case')}. Most came weeks ago, "
        "and the demo has played their people.\n"
    )
    _print_rows(tour["decisions"])
    if waits:
        print_text(
            f"\n== The inbox: {counted(len(waits), 'open wait')}, on disk and in no process\n"
        )
        print_waits(waits[:_SHOWN])
    if answered := tour["answered"]:
        print_text("\n== An answer, after the store was closed and opened again\n")
        print_text(safe(f"{answered.id} is answered, and {run.id} is now {standing(run)}"))
    print_text(f"\n== Why\n\n{tour['explanation']}")
    print_text(f"\n== The path that {run.id} took\n\n{safe(tour['diagram'])}")
    print_text(f"\n== SQL on the ledger\n\n{_DECIDERS}\n")
    _print_rows(tour["deciders"])
    steps = [command(store, "inbox")]
    if gate := next((w for w in waits if w.options and w.run_id != run.id), None):
        role = ["--role", gate.roles[0]] if gate.roles else []
        by = ["--by", gate.reviewers[0] if gate.reviewers else "you", *role, "--reason", "Checked"]
        spec = next(node.spec for node in tree.flow.program.nodes if node.path == gate.path)
        formless = (o for o in gate.options if not (spec.form and o in spec.passing))
        option = next(formless, gate.options[0])
        steps.append(command(store, "answer", gate.id, option, *by, "--flow", name))
    steps.append(command(store, "sql", "select run_id, status, outcome from runs limit 5"))
    print_text("\n== Go on yourself\n\n" + "\n".join(steps))
