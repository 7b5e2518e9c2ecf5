"""Running users' SQL, which may read the ledger and do nothing else."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import duckdb
from duckdb import DuckDBPyConnection as Database
from duckdb import StatementType

from bt_decision.errors import QueryError, StoreError
from bt_decision.ledger.result import Params, Result

# A SELECT can hold a statement that writes, in its WITH.
_WRITE = re.compile(r'"type":"(COPY|DELETE|INSERT|MERGE|UPDATE)\w*_NODE"')
_EXPLAIN = re.compile(r"\s*explain\s+(?:analy[sz]e\s+)?", re.IGNORECASE)


@contextmanager
def refusing() -> Iterator[None]:
    try:
        yield
    except duckdb.PermissionException:
        raise QueryError(
            "A query can read the ledger and no other file. To join other data, use `btd export`."
        ) from None
    except duckdb.IOException as error:
        raise StoreError(f"{error} If the ledger is damaged, run `btd rebuild`.") from None
    except (duckdb.Error, UnicodeError, OverflowError) as error:
        raise QueryError(f"The ledger cannot answer this query. {error}") from None


def reading_only(db: Database, query: str) -> str:
    """The one statement of a query, if it only reads."""
    if not isinstance(query, str) or "\0" in query:
        raise QueryError(f"A query must be SQL text, not {query!r:.60}.")
    statements = db.extract_statements(query.encode().decode())
    if len(statements) != 1:
        raise QueryError(f"Give one SQL statement, not {len(statements)}.")
    kind, text = statements[0].type, statements[0].query.rstrip().rstrip(";")
    if kind == StatementType.SELECT:
        ((tree,),) = db.execute("SELECT json_serialize_sql(?::VARCHAR)", [text]).fetchall()
        if not (write := _WRITE.search(tree)):
            return text
        name = write[1]
    else:
        name = kind.name
    if kind == StatementType.MULTI:  # PIVOT is one, and so is a write that holds a PIVOT.
        return f"FROM ({text}\n)"
    if kind == StatementType.EXPLAIN and (explain := _EXPLAIN.match(text)):
        return explain[0] + reading_only(db, text[explain.end() :])
    raise QueryError(
        f"The ledger can only be read, and this query has a {name}. Use SELECT. "
        "For a copy that you can change, use `btd export`."
    )


def ask(db: Database, query: str, params: Params) -> Result:
    with refusing():
        db.execute(reading_only(db, query), params)
        columns = db.description
        return Result([c[0] for c in columns], [str(c[1]) for c in columns], db.fetchall())
