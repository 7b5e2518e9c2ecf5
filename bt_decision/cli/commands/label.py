"""btd label."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Annotated, Any

import typer

from bt_decision.cli.app import Exit, app
from bt_decision.cli.labels import Meanings
from bt_decision.cli.loading import open_engine
from bt_decision.cli.options import (
    DEFAULT_STORE,
    DateOrderOption,
    DecimalOption,
    DelimiterOption,
    EncodingOption,
    HeaderLineOption,
    IdOption,
    JsonOption,
    SheetOption,
    StoreOption,
)
from bt_decision.cli.output import print_json, print_note, print_text, progress, safe
from bt_decision.errors import ErasedRun, InvalidInput
from bt_decision.words import counted

if TYPE_CHECKING:
    from bt_decision.cases import CaseFile
    from bt_decision.engine.labelling import Labelled

_PROBLEMS_SHOWN = 20


@app.command()
def label(
    target: Annotated[str, typer.Argument(metavar="RUN|FILE", help="A run's id, or a file.")],
    outcome: Annotated[str | None, typer.Argument(help="The run's true outcome.")] = None,
    store: StoreOption = DEFAULT_STORE,
    column: Annotated[str | None, typer.Option(help="The file's column of labels.")] = None,
    id_column: IdOption = None,
    meanings: Annotated[
        list[str] | None,
        typer.Option("--map", metavar="CELL=OUTCOME", help="Such as 1=reject. Can be repeated."),
    ] = None,
    remove: Annotated[bool, typer.Option("--remove", help="Take the run's label away.")] = False,
    by: Annotated[str | None, typer.Option(metavar="NAME", help="Who says so.")] = None,
    reason: Annotated[str | None, typer.Option(help="How it is known.")] = None,
    encoding: EncodingOption = None,
    delimiter: DelimiterOption = None,
    decimal: DecimalOption = None,
    date_order: DateOrderOption = None,
    sheet: SheetOption = None,
    header_line: HeaderLineOption = None,
    as_json: JsonOption = False,
) -> None:
    """Record true outcomes: what would have been right, as it turned out.

    \b
    btd label A-19 reject
    btd label loans.csv --id loan --column default --map yes=reject --map no=approve
    """
    from pydantic import create_model

    from bt_decision.cases import ReadOptions, read_cases

    if (outcome is not None) + remove + (column is not None) != 1:
        raise typer.BadParameter("Give a run and its OUTCOME or --remove, or a file and --column.")
    if column is None:
        with open_engine(store) as engine:
            done = engine.label_many({target: outcome}, by, reason)
        for error in done.refused.values():
            raise error
        return _print_labelled(done, [], as_json)
    options = ReadOptions(encoding, delimiter, decimal, date_order, sheet, header_line)
    rows = read_cases(
        target, create_model("Row"), id_field=id_column, keep=[column], options=options
    )
    mapped = Meanings(meanings)
    problems: list[str] = []
    with open_engine(store) as engine, progress("Labelling", 1) as advance:
        known = engine.sql("SELECT DISTINCT unnest(outcomes) FROM flow_versions ORDER BY 1")
        found = Counter(label for _, label in _labels(rows, mapped, problems, lambda _: None))
        _require_outcomes(found, [outcome for (outcome,) in known], column)
        done = engine.label_many(_labels(rows, mapped, [], advance), by, reason)
    if done.refused and not id_column:
        print_note(
            "Without --id, the file must have the very columns with which it was run, and needs "
            "the same --decimal and --date-order."
        )
    return _print_labelled(done, problems, as_json)


def _labels(
    rows: "CaseFile[Any]",
    mapped: Meanings,
    problems: list[str],
    advance: Callable[[float], None],
) -> Iterator[tuple[str, str]]:
    """A blank is a truth that is not known yet."""
    from bt_decision.cases import BadRow

    for row in rows:
        advance(rows.fraction)
        if isinstance(row, BadRow):
            problems.append(str(row))
        elif label := mapped.of("".join(row.kept.values())):
            yield row.id, label


def _require_outcomes(found: Counter[str], outcomes: list[str], column: str) -> None:
    """A value without a meaning suggests that the others have been misread too."""
    unknown = [(label, rows) for label, rows in found.most_common() if label not in outcomes]
    if unknown:
        listed = ", ".join(f'"{label:.40}" ({counted(rows, "row")})' for label, rows in unknown[:5])
        raise InvalidInput(
            f'Nothing was labelled. The column "{column}" gives {listed}, and the outcomes are: '
            f"{', '.join(outcomes) or 'none'}. Say which would have been right for each value with "
            "--map CELL=OUTCOME, or skip its rows with --map CELL=."
        )


def _print_labelled(done: "Labelled", bad_rows: list[str], as_json: bool) -> None:
    # An erased run takes no label, which is no fault of the file.
    refused = [str(error) for error in done.refused.values() if not isinstance(error, ErasedRun)]
    problems, erased = bad_rows + refused, len(done.refused) - len(refused)
    if as_json:
        counts = {"changed": done.changed, "unchanged": done.unchanged, "erased": erased}
        print_json(counts | {"problems": problems})
    else:
        for problem in problems[:_PROBLEMS_SHOWN]:
            print_note(safe(problem))
        others = f"{done.unchanged:,} unchanged, {erased:,} erased, {len(problems):,} refused"
        print_text(f"{counted(done.changed, 'label')} recorded, {others}.")
    if problems:
        raise typer.Exit(Exit.FINDINGS)
