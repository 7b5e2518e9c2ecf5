"""The Merkle tree over a journal's steps, in the order of their positions."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from threading import Lock

from bt_decision.analysis.evidence import merkle
from bt_decision.analysis.evidence.chain import HASH_BYTES, Altered
from bt_decision.analysis.evidence.merkle import Anchor
from bt_decision.journal import Journal

# A power of two, so that each block of steps is a subtree.
BLOCK = 1024


class StepTree:
    """It remembers the root of each full block, so only its first use reads the whole journal."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._full_blocks: list[bytes] = []
        self._lock = Lock()

    def anchor(self, size: int) -> Anchor:
        return Anchor(size, merkle.root(self._block_roots(size)))

    def proofs(self, positions: Iterable[int], size: int) -> Iterator[list[bytes]]:
        above = merkle.levels(self._block_roots(size))
        for block, inside in groupby(positions, lambda position: (position - 1) // BLOCK):
            below = merkle.levels(self._leaves(block, size))
            for position in inside:
                yield merkle.siblings(below, (position - 1) % BLOCK) + merkle.siblings(above, block)

    def _block_roots(self, size: int) -> list[bytes]:
        full, rest = divmod(size, BLOCK)
        with self._lock:
            for block in range(len(self._full_blocks), full):
                self._full_blocks.append(merkle.root(self._leaves(block, size)))
            roots = self._full_blocks[:full]
        return [*roots, merkle.root(self._leaves(full, size))] if rest else roots

    def _leaves(self, block: int, size: int) -> list[bytes]:
        after, last = block * BLOCK, min((block + 1) * BLOCK, size)
        query = "SELECT hash FROM steps WHERE position > ? AND position <= ? ORDER BY position"
        rows = self._journal.read(query, (after, last))
        hashes = [value for (value,) in rows if type(value) is bytes and len(value) == HASH_BYTES]
        if len(hashes) != last - after:
            raise Altered(f"steps are missing or damaged among positions {after + 1:,} to {last:,}")
        return merkle.leaves(hashes)
