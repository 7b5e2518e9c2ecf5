"""A Merkle tree in the shape of RFC 9162, with BLAKE3, and the anchor that names its root.

Pairing neighbours level by level, and carrying an odd one up as it is, gives that shape.
"""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

from blake3 import blake3

from bt_decision.core.record import FORMAT
from bt_decision.errors import InvalidInput

Levels = list[list[bytes]]

_ANCHOR = re.compile(rf"btd{FORMAT}-(\d{{1,18}})-([0-9a-f]{{64}})", re.ASCII)


class Anchor(NamedTuple):
    """The root of the tree over the first `size` steps of a store."""

    size: int
    root: bytes

    @classmethod
    def parse(cls, text: object) -> Self:
        match = _ANCHOR.fullmatch("".join(text.split()).lower()) if isinstance(text, str) else None
        if match is None:
            raise InvalidInput(
                f"{text!r:.120} is not an anchor. One is btd{FORMAT}, a number of steps and 64 "
                "hexadecimal digits, joined by hyphens, as `btd anchor` prints it."
            )
        return cls(int(match[1]), bytes.fromhex(match[2]))

    def __str__(self) -> str:
        return f"btd{FORMAT}-{self.size}-{self.root.hex()}"


def leaves(hashes: Iterable[bytes]) -> list[bytes]:
    return [blake3(b"\0" + step_hash).digest() for step_hash in hashes]


def _parent(left: bytes, right: bytes) -> bytes:
    return blake3(b"\1" + left + right).digest()


def levels(nodes: list[bytes]) -> Levels:
    """These nodes, their parents, and so on up to the root."""
    built = [nodes]
    while len(nodes) > 1:
        odd = nodes[-1:] if len(nodes) % 2 else []
        nodes = [*map(_parent, nodes[::2], nodes[1::2]), *odd]
        built.append(nodes)
    return built


def root(nodes: list[bytes]) -> bytes:
    return levels(nodes)[-1][0] if nodes else blake3().digest()


def siblings(tree: Levels, index: int) -> list[bytes]:
    """The inclusion proof of one of the lowest nodes, from the bottom up."""
    places = ((level, (index >> height) ^ 1) for height, level in enumerate(tree))
    return [level[place] for level, place in places if place < len(level)]


def includes(anchor: Anchor, position: int, step_hash: bytes, proof: Sequence[bytes]) -> bool:
    """Whether the proof leads from a step, whose position counts from 1, to the anchor's root."""
    if not 1 <= position <= anchor.size:
        return False
    (node,), unused = leaves([step_hash]), list(reversed(proof))
    index, last = position - 1, anchor.size - 1
    while last:
        if index ^ 1 <= last:
            if not unused:
                return False
            node = _parent(unused.pop(), node) if index % 2 else _parent(node, unused.pop())
        index, last = index // 2, last // 2
    return not unused and node == anchor.root
