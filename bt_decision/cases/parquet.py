"""Parquet, through DuckDB."""

import glob
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from bt_decision.cases.layout import Wanted
from bt_decision.cases.table import CHUNK_ROWS, Chunk, ReadOptions, Table, to_cells
from bt_decision.errors import CaseFileError

# Text is exact for every other type, and needs no time zone library in Python.
_CASTS = {
    "double": "{}",
    "decimal": "{}",
    "float": "{}::varchar::double",  # 0.1, and not 0.10000000149
    **dict.fromkeys(("struct", "list", "array", "map"), "to_json({})::varchar"),
}


@contextmanager
def _select(path: Path, columns: str) -> Iterator[Any]:
    import duckdb

    query = f"select {columns} from read_parquet(?, hive_partitioning = false)"
    try:
        with duckdb.connect(config={"autoinstall_known_extensions": False, "threads": 1}) as db:
            db.execute("set TimeZone = 'UTC'; set enable_progress_bar = false")
            yield db.execute(query, [glob.escape(str(path.resolve()))])
    except duckdb.Error as error:
        reason = str(error).splitlines()[0]
        raise CaseFileError(f"not a readable Parquet file: {reason}") from None


def open_parquet(path: Path, wanted: Wanted, options: ReadOptions) -> Table:
    with _select(path, "*") as result:
        schema = [(name, kind.id) for name, kind, *_ in result.description]
    # pandas saves its row numbers under such a name.
    names = ["" if name.startswith("__index_level_") else name for name, _ in schema]
    casts = [
        _CASTS.get(kind, "{}::varchar").format(f"#{at}") for at, (_, kind) in enumerate(schema, 1)
    ]

    def chunks() -> Iterator[Chunk]:
        with _select(path, ", ".join(casts)) as result:
            first = 1
            while rows := result.fetchmany(CHUNK_ROWS):
                columns = list(map(to_cells, zip(*rows, strict=True)))
                yield Chunk(range(first, first + len(rows)), columns)
                first += len(rows)

    return Table(names, chunks, "record", by_machine=True)
