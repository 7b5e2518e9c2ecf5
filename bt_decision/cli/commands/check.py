"""btd check and btd prove."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

import typer

from bt_decision.cli.app import Exit, app
from bt_decision.cli.loading import load_flow
from bt_decision.cli.options import FlowArgument, JsonOption, SetOption
from bt_decision.cli.output import print_json, print_text
from bt_decision.words import counted

if TYPE_CHECKING:
    from bt_decision.analysis.proof import Counterexample, Proof

BudgetOption = Annotated[
    int | None, typer.Option(min=1, help="How many branches to try before giving up.")
]


@app.command()
def check(
    flow: FlowArgument,
    changes: SetOption = None,
    budget: BudgetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Look for dead branches, missing values and paths with no outcome, without running."""
    from bt_decision.analysis import proof

    loaded = load_flow(flow, changes)
    findings = proof.check(loaded, budget or proof.DEFAULT_BUDGET)
    proofs = list(proof.prove_all(loaded, loaded.guarantees))
    if as_json:
        problems = [vars(one) | {"example": _example(one.example)} for one in findings]
        print_json({"findings": problems, "guarantees": [_described(one) for one in proofs]})
    else:
        for part in (*proofs, *(f"{one}\n" for one in findings)):
            print_text(part)
        print_text(f"{counted(len(findings), 'finding')}.")
    if findings:
        raise typer.Exit(Exit.FINDINGS)


@app.command()
def prove(
    flow: FlowArgument,
    node: Annotated[str, typer.Argument(metavar="NODE", help="A node's name or path.")],
    only_after: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NODE",
            help="What must succeed first. Repeat it for alternatives. Leave it out to prove that "
            "the node never runs under --assuming.",
        ),
    ] = None,
    assuming: Annotated[
        str | None, typer.Option(metavar="EXPRESSION", help='Such as "amount > 7500".')
    ] = None,
    changes: SetOption = None,
    budget: BudgetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Prove that a node runs only after another has succeeded, or show how it can run sooner."""
    from bt_decision.analysis import proof

    loaded = load_flow(flow, changes)
    result = proof.prove(loaded, node, only_after or [], assuming, budget or proof.DEFAULT_BUDGET)
    if as_json:
        print_json(_described(result))
    else:
        print_text(result)
    if not result.holds:
        raise typer.Exit(Exit.FINDINGS)


def _described(proof: "Proof") -> dict[str, Any]:
    return vars(proof) | {"holds": proof.holds, "counterexample": _example(proof.counterexample)}


def _example(example: "Counterexample | None") -> dict[str, Any] | None:
    if example is None:
        return None
    return asdict(example) | {"steps": [line._asdict() for line in example.steps]}
