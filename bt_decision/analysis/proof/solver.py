"""Whether facts exist that meet some requirements, and if none do, which requirements clash."""

from collections.abc import Hashable, Sequence
from typing import Generic, TypeVar

from bt_decision.analysis.proof.budget import Budget

V = TypeVar("V", bound=Hashable)
# It is met if one of its ways is: each variable that the way names has a value in its mask.
Requirement = Sequence[dict[V, int]]


class _Table(Generic[V]):
    """Each way is one bit of a long integer, and each requirement a run of them under a guard bit.

    Taking one from every run at once borrows the guards of just those runs that are empty.
    """

    def __init__(self, requirements: Sequence[Requirement[V]]) -> None:
        self.ways: dict[int, dict[V, int]] = {}
        self.runs: dict[int, int] = {}
        self.uses: dict[V, dict[int, int]] = {}
        self.firsts = self.guards = 0
        self._excluded: dict[tuple[V, int], int] = {}
        bit = 1
        for requirement in requirements:
            first = bit
            for way in requirement:
                self.ways[bit.bit_length()] = way
                for variable, mask in way.items():
                    uses = self.uses.setdefault(variable, {})
                    uses[mask] = uses.get(mask, 0) | bit
                bit <<= 1
            self.firsts, self.guards = self.firsts | first, self.guards | bit
            self.runs[bit.bit_length()] = bit - first
            bit <<= 1
        self.every_way = (bit - 1) & ~self.guards

    def filled(self, ways: int) -> int:
        """The guards of the requirements that have one of these ways."""
        return ((ways | self.guards) - self.firsts) & self.guards

    def but_one(self, ways: int) -> int:
        """These ways without the first of each requirement."""
        return ways & ((ways | self.guards) - self.firsts)

    def excluded(self, variable: V, mask: int) -> int:
        if (variable, mask) not in self._excluded:
            uses = self.uses[variable].items()
            self._excluded[variable, mask] = sum(bits for own, bits in uses if not own & mask)
        return self._excluded[variable, mask]

    def take(self, way: int, masks: dict[V, int], alive: int) -> int:
        for variable, mask in self.ways[way.bit_length()].items():
            masks[variable] = masks.get(variable, -1) & mask
            alive &= ~self.excluded(variable, masks[variable])
        return alive

    def propagate(self, masks: dict[V, int], alive: int, done: int) -> tuple[int, int]:
        """Take every way that is the last of its requirement. No way is alive after a clash."""
        while self.filled(alive) == self.guards:
            forced = self.guards & ~self.filled(self.but_one(alive)) & ~done
            if not forced:
                return alive, done
            done |= 1 << forced.bit_length() - 1
            alive = self.take(alive & self.runs[forced.bit_length()], masks, alive)
        return 0, done


def satisfy(requirements: Sequence[Requirement[V]], budget: Budget) -> dict[V, int] | None:
    """Masks within which any values meet every requirement, or None if there are none."""
    if not requirements:
        return {}
    budget.spend(0.2 + len(requirements) / 30)
    table = _Table(requirements)
    pending: list[tuple[dict[V, int], int, int]] = [({}, table.every_way, 0)]
    while pending:
        budget.spend(0.2)
        masks, alive, done = pending.pop()
        alive, done = table.propagate(masks, alive, done)
        if not alive:
            continue
        # Try the lowest value of each variable, and branch only on a requirement that this breaks.
        met = alive
        for variable, uses in table.uses.items():
            mask = masks.get(variable) or next(iter(uses))
            met &= ~table.excluded(variable, mask & -mask)
        broken = table.guards & ~table.filled(met)
        if not broken:
            for run in table.runs.values():
                table.take(met & run, masks, alive)
            return masks
        narrowest = broken & ~table.filled(table.but_one(table.but_one(alive))) or broken
        run = table.runs[narrowest.bit_length()]
        choices = alive & run
        while choices:
            way = 1 << choices.bit_length() - 1
            pending.append((dict(masks), alive & ~run | way, done))
            choices ^= way
    return None


def clash(requirements: Sequence[Requirement[V]], budget: Budget) -> list[int]:
    """The positions of some requirements that cannot all be met, none of which can be spared."""

    def halve(kept: list[int], candidates: list[int], has_grown: bool) -> list[int]:
        if has_grown and satisfy([requirements[n] for n in kept], budget) is None:
            return []
        if len(candidates) == 1:
            return candidates
        first, second = candidates[: len(candidates) // 2], candidates[len(candidates) // 2 :]
        from_second = halve(kept + first, second, True)
        return halve(kept + from_second, first, bool(from_second)) + from_second

    # The last requirement is the one asked about, and those nearest to it are preferred.
    return sorted(halve([], list(reversed(range(len(requirements)))), False))
