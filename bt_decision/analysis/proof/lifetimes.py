"""How long what a test has shown about the facts stays true."""

from collections.abc import Iterable

from bt_decision.analysis.proof.alternatives import Alternatives
from bt_decision.analysis.proof.happenings import Happening, Kind
from bt_decision.analysis.proof.variables import ABSENT, PRESENT, Presence, Variable

# A variable, and how many times it has changed on a path.
Version = tuple[Variable, int]
# The stored keys that have lasting values, and ACTED once an effect may have begun.
Settled = frozenset[str]
ACTED = ""
CHANGING = (Kind.STORED, Kind.UNSETTLED, Kind.CORRECTED, Kind.RESTED, Kind.AWAITED, Kind.ACTED)


def settled_after(settled: Settled, happening: Happening) -> Settled:
    match happening.kind:
        case Kind.STORED:
            return settled.union(happening.detail)
        case Kind.UNSETTLED:
            return settled.difference(happening.detail)
        case Kind.ACTED:
            return settled | {ACTED}
        case Kind.CORRECTED:
            return settled & {ACTED}
    return settled


def changes(variable: Variable, happening: Happening) -> bool:
    if happening.kind in (Kind.STORED, Kind.UNSETTLED):
        return not variable.keys.isdisjoint(happening.detail)
    return happening.kind is Kind.CORRECTED or (happening.kind is Kind.RESTED and variable.grows)


def may_arrive(variable: Variable, happening: Happening, settled: Settled) -> bool:
    """A new fact restarts a run that has seen it absent, unless an action relied on that."""
    if not isinstance(variable, Presence) or variable.stored:
        return False
    if happening.kind is Kind.AWAITED:
        return not variable.keys.isdisjoint(happening.detail)
    return happening.kind is Kind.RESTED and ACTED in settled


def lasts(variable: Variable, settled: Settled) -> bool:
    return variable.is_lasting and variable.stored <= settled


def requirements_of(
    happenings: Iterable[Happening],
) -> tuple[list[int], list[list[dict[Version, int]]]]:
    """What a path requires of the facts, and the position of the happening behind each."""
    versions: dict[Variable, int] = {}
    settled: Settled = frozenset()
    sources, requirements = [], []
    for position, happening in enumerate(happenings):
        if happening.kind is Kind.TESTED:
            ways: Alternatives = happening.detail.alternatives
            for variable in {variable for way in ways for variable in way}:
                versions[variable] = versions.get(variable, 0) + (not lasts(variable, settled))
            sources.append(position)
            requirements.append([{(v, versions[v]): m for v, m in way.items()} for way in ways])
        elif happening.kind in CHANGING:
            settled = settled_after(settled, happening)
            for variable, version in versions.items():
                if changes(variable, happening):
                    versions[variable] += 1
                elif may_arrive(variable, happening, settled):
                    old, new = (variable, version), (variable, version + 1)
                    versions[variable] += 1
                    sources.append(position)
                    requirements.append([{old: PRESENT, new: PRESENT}, {old: ABSENT}])
    return sources, requirements
