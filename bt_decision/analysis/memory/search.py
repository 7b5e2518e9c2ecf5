"""Finding words in reasons, judgements, rules and changes.

Words match anywhere in a text, since Japanese has no spaces, and whatever their case or width.
"""

import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import chain, islice
from typing import Any

from bt_decision.analysis.memory.log import Version
from bt_decision.analysis.memory.queries import query
from bt_decision.core.values import decode
from bt_decision.errors import InvalidInput
from bt_decision.flow import Flow
from bt_decision.ledger import Ledger


@dataclass(frozen=True)
class Hit:
    """`what` is rule, change, reason, judgement, reasoning or feedback. `source` is the latest run
    or flow version that has this text, and `runs` how many runs have it."""

    what: str
    flow: str
    node: str | None
    text: str
    source: str
    at: datetime
    runs: int | None = None


def search(
    ledger: Ledger, versions: Iterable[tuple[Version, Flow]], words: str, limit: int | None
) -> list[Hit]:
    wanted = _folded(words).split() if isinstance(words, str) else []
    if not wanted:
        raise InvalidInput("Give one or more words to search for.")
    with ledger.reading() as db:
        rows = db.execute(query("texts"))
        written = (
            Hit(what, flow, node, _prose(decode(text)), *rest)
            for page in iter(lambda: rows.fetchmany(2048), [])
            for what, flow, node, text, *rest in page
        )
        hits = (hit for hit in chain(_defined(versions), written) if _matches(hit, wanted))
        return list(islice(hits, limit))


def _matches(hit: Hit, words: list[str]) -> bool:
    text = _folded(f"{hit.node} {hit.text}" if hit.what == "rule" else hit.text)
    return all(word in text for word in words)


def _defined(versions: Iterable[tuple[Version, Flow]]) -> Iterator[Hit]:
    seen = set()
    for version, flow in versions:
        texts: list[tuple[str, str | None, str]] = [("change", None, _prose(version.reason))]
        for node in flow.program.nodes:
            if node.kind in ("Rule", "Decide"):
                parts = [
                    getattr(node.spec, n, None) for n in ("when", "why", "reason", "how", "owner")
                ]
                texts.append(("rule", node.name, _prose(parts)))
        for what, name, text in texts:
            if text and (flow.name, name, text) not in seen:
                seen.add((flow.name, name, text))
                yield Hit(what, flow.name, name, text, flow.version[:8], version.first_used)


def _prose(data: Any) -> str:
    """The values in some JSON data, without the keys."""
    if isinstance(data, dict | list):
        parts = data.values() if isinstance(data, dict) else data
        return "; ".join(filter(None, map(_prose, parts)))
    return "" if data is None else str(data)


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()
