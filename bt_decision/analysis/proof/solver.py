"""Whether facts exist that meet some requirements, and if none do, which requirements clash."""

from collections.abc import Hashable, Sequence
from typing import TypeVar

from bt_decision.analysis.proof.budget import Budget

V = TypeVar("V", bound=Hashable)
# It is met if one of its alternatives is: each variable that this names has a value in its mask.
Requirement = Sequence[dict[V, int]]


def satisfy(requirements: Sequence[Requirement[V]], budget: Budget) -> dict[V, int] | None:
    """Masks within which any values meet every requirement, or None if there are none."""
    budget.spend(len(requirements) / 100)
    ordered = sorted(requirements, key=len)
    if (masks := _first_fit(ordered)) is not None:
        return masks
    pending: list[tuple[dict[V, int], Sequence[Requirement[V]]]] = [({}, ordered)]
    while pending:
        masks, open_ones = pending.pop()
        left = _propagate(masks, open_ones, budget)
        if left is None:
            continue
        if not left:
            return masks
        first, *rest = sorted(left, key=len)
        pending += [(dict(masks), [[way], *rest]) for way in reversed(first)]
    return None


def _fits(masks: dict[V, int], way: dict[V, int]) -> bool:
    return all(masks.get(variable, -1) & mask for variable, mask in way.items())


def _narrow(masks: dict[V, int], way: dict[V, int]) -> None:
    for variable, mask in way.items():
        masks[variable] = masks.get(variable, -1) & mask


def _first_fit(requirements: Sequence[Requirement[V]]) -> dict[V, int] | None:
    masks: dict[V, int] = {}
    for requirement in requirements:
        way = next((way for way in requirement if _fits(masks, way)), None)
        if way is None:
            return None
        _narrow(masks, way)
    return masks


def _propagate(
    masks: dict[V, int], requirements: Sequence[Requirement[V]], budget: Budget
) -> list[Requirement[V]] | None:
    """Apply each requirement that has one way left. Gives those that are still open."""
    while True:
        budget.spend(len(requirements) / 50)
        left: list[Requirement[V]] = []
        is_narrower = False
        for requirement in requirements:
            ways = [way for way in requirement if _fits(masks, way)]
            if not ways:
                return None
            if len(ways) == 1:
                _narrow(masks, ways[0])
                is_narrower = True
            elif all(any(masks.get(v, -1) & ~mask for v, mask in way.items()) for way in ways):
                left.append(ways)
        if not is_narrower:
            return left
        requirements = left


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
