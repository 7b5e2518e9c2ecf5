"""The file that --out names, which has a row for each case."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from bt_decision.errors import InvalidInput
from bt_decision.files import refuse_to_replace


def check_out(
    out: Path, cases: Path | None, columns: Sequence[str], kept: Sequence[str] = ()
) -> None:
    """The only file that --out may replace is an earlier one of its own."""
    if clash := {name.casefold() for name in kept} & set(columns):
        raise InvalidInput(f'--keep: --out has a column "{min(clash)}" of its own.')
    if out.suffix.lower() in (".xlsx", ".xls", ".json", ".jsonl", ".parquet", ".tsv"):
        raise InvalidInput(f"--out writes CSV. Call the file {out.with_suffix('.csv')}.")
    if cases and os.path.isfile(out) and out.samefile(cases):
        raise InvalidInput(f"--out would overwrite the cases in {cases}. Name another file.")
    refuse_to_replace(out, unless=re.escape(",".join(columns)))
