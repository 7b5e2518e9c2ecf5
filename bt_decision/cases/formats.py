"""Tell a file's format, and open it as a table."""

from collections.abc import Callable
from pathlib import Path

from bt_decision.cases.delimited import open_delimited
from bt_decision.cases.layout import Wanted
from bt_decision.cases.parquet import open_parquet
from bt_decision.cases.records import open_json, open_json_lines
from bt_decision.cases.table import MAX_COLUMNS, ReadOptions, Table
from bt_decision.cases.workbook import open_workbook
from bt_decision.errors import CaseFileError

_Opener = Callable[[Path, Wanted, ReadOptions], Table]
_BY_SIGNATURE: dict[bytes, _Opener] = {
    b"PAR1\x15": open_parquet,
    b"PK\x03\x04\x14": open_workbook,
}
_BY_SUFFIX: dict[str, _Opener] = {
    ".json": open_json,
    ".jsonl": open_json_lines,
    ".ndjson": open_json_lines,
    ".parquet": open_parquet,
    ".xlsx": open_workbook,
    ".xlsm": open_workbook,
    ".xls": open_workbook,
    ".ods": open_workbook,
}


def open_table(path: Path, wanted: Wanted, options: ReadOptions) -> Table:
    if path.exists() and not path.is_file():
        raise CaseFileError("not a regular file. Cases are read twice, so save them to one first.")
    with path.open("rb") as file:
        signature = file.read(5)
    if not signature:
        raise CaseFileError("the file is empty.")
    opener = _BY_SIGNATURE.get(signature) or _BY_SUFFIX.get(path.suffix.lower(), open_delimited)
    table = opener(path, wanted, options)
    if len(table.names) > MAX_COLUMNS:
        raise CaseFileError(f"the header has more than the limit of {MAX_COLUMNS:,} columns.")
    return table
