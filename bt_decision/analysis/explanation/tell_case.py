"""Entries for what happens to the case as a whole: its start, corrections, migration and label."""

from bt_decision.analysis.explanation import wording
from bt_decision.analysis.explanation.history import Moment
from bt_decision.analysis.explanation.story import Story, Teller
from bt_decision.analysis.explanation.wording import joined, signed


def _started(story: Story, moment: Moment) -> None:
    story.inputs = story.history.thaw(moment.payload.get("input", {}))
    given = {name: value for name, value in story.inputs.items() if value is not None}
    by, detail = moment.payload.get("by"), wording.fields(given) if moment.payload else "erased"
    story.add(moment, "input", f"case from {by}" if by else "case", detail)


def _provided(story: Story, moment: Moment) -> None:
    facts, changes, verb = story.history.thaw(moment.payload.get("input", {})), [], "added"
    for name, value in facts.items():
        if story.inputs.get(name) is None:
            changes.append(f"{name} {wording.value(value)}")
        else:
            changes.append(f"{name} {' → '.join(wording.apart(story.inputs[name], value))}")
            verb = "corrected"
    story.inputs |= facts
    detail = joined(", ".join(changes), signed(moment.payload))
    story.add(moment, "correction", f"facts {verb if facts else 'provided'}", detail)


def _restarted(story: Story, moment: Moment) -> None:
    story.restart()


def _migrated(story: Story, moment: Moment) -> None:
    story.migrate(moment.program)
    what = f"moved to version {moment.program.version[:8]}"
    story.add(moment, "operation", what, signed(moment.payload))


def _labelled(story: Story, moment: Moment) -> None:
    given = moment.payload
    what = f"true outcome: {given.get('label') or 'withdrawn'}" if given else "labelled"
    story.add(moment, "label", what, signed(given))


TELLERS: dict[str, Teller] = {
    "flow.started": _started,
    "facts.provided": _provided,
    "flow.restarted": _restarted,
    "node.succeeded": Story.reinstate,
    "node.waiting": Story.reinstate,
    "flow.migrated": _migrated,
    "run.labelled": _labelled,
}
