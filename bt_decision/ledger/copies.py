"""Copies for use elsewhere: exports of views and queries, and backups of a live store."""

import os
import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from duckdb import DuckDBPyConnection as Database

from bt_decision.cases import write_csv
from bt_decision.errors import InvalidInput, StoreError
from bt_decision.journal import Journal
from bt_decision.journal.journal import SIMULATION_MARK
from bt_decision.journal.sqlite import FILE_NAME, SQLiteJournal
from bt_decision.ledger import source
from bt_decision.ledger.ledger import Ledger
from bt_decision.ledger.querying import reading_only, refusing
from bt_decision.ledger.scripts import literal

FORMATS = ("parquet", "csv")
_VIEWS = (
    "SELECT view_name FROM duckdb_views() WHERE schema_name = 'main' AND NOT internal ORDER BY 1"
)


def export(
    ledger: Ledger, path: Path, what: str | None, format: str, overwrite: bool
) -> dict[Path, int]:
    """Each file written, and its number of rows. All are as of one moment."""
    suffix = path.suffix.lower().removeprefix(".")
    if format not in FORMATS or (suffix and suffix not in FORMATS and not path.is_dir()):
        wrong = suffix if format in FORMATS else format
        raise InvalidInput(f'An export is Parquet or CSV, not "{wrong}".')
    with ledger.reading(sealed=False) as db:
        views = [view for (view,) in db.execute(_VIEWS).fetchall()]
        if suffix in FORMATS:
            files = {path: what or "runs"}
        elif what is None or what in views:
            files = {path / f"{view}.{format}": view for view in ([what] if what else views)}
        else:
            raise InvalidInput(f'A query goes to one file. Name it, such as "{path}.{format}".')
        for file in files:
            if file.exists() and not overwrite:
                raise InvalidInput(
                    f'"{file}" exists. Name another, or replace it with --force or overwrite=True.'
                )
        return {
            file: _write(db, f"FROM {query}" if query.isidentifier() else query, file)
            for file, query in files.items()
        }


def _write(db: Database, query: str, path: Path) -> int:
    with _whole_or_not_at_all(path) as draft, refusing():
        query = reading_only(db, query)
        if path.suffix.lower() == ".parquet":
            copy = f"COPY ({query}\n) TO {literal(draft)} (FORMAT parquet, COMPRESSION zstd)"
            return int(db.execute(copy).fetchall()[0][0])
        count = 0
        with write_csv(draft, [column[0] for column in db.execute(query).description]) as writer:
            while rows := db.fetchmany(2048):
                count += len(rows)
                for row in rows:
                    writer.write(row)
        return count


def back_up(journal: Journal, folder: Path) -> int:
    """Copy the journal as of one instant, and give the copy a ledger. Returns its steps."""
    if not isinstance(journal, SQLiteJournal):
        raise InvalidInput("A PostgreSQL store is backed up with pg_dump.")
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InvalidInput(f'"{folder}" is in use. A backup goes to a new or empty folder.')
    with _whole_or_not_at_all(folder / FILE_NAME) as draft:
        if journal.holds_simulation():
            shutil.copy(Path(journal.folder or "", SIMULATION_MARK), folder)
        reader = source.own_connection(journal)
        try:
            reader.read("VACUUM INTO ?", (str(draft),))
        finally:
            if reader is not journal:
                reader.close()
    with closing(SQLiteJournal(folder, create=False)) as copy, closing(Ledger(copy)) as ledger:
        ledger.sync()
        return copy.last_position()


@contextmanager
def _whole_or_not_at_all(path: Path) -> Iterator[Path]:
    try:
        # Cases are personal data, so a new folder is its owner's alone.
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".btd-", dir=path.parent) as folder:
            draft = Path(folder, path.name).absolute()
            yield draft
            with draft.open("r+b") as file:
                os.fsync(file.fileno())
            draft.replace(path)
    except OSError as error:
        raise StoreError(f"{path} cannot be written: {error.strerror}.") from None
