"""A run's page. It holds every moment, each part marked with those at which it is to be seen."""

from collections.abc import Hashable, Iterator, Sequence
from typing import Generic, TypeVar

from bt_decision.analysis.explanation import wording
from bt_decision.core.program import Program
from bt_decision.run import Event
from bt_decision.visualize import page
from bt_decision.visualize.diagram import View, run_heading
from bt_decision.visualize.layout import lay_out
from bt_decision.visualize.legend import marks_in
from bt_decision.visualize.outline import Box, outline_of, walk
from bt_decision.visualize.picture import Picture, box_svg, edge_svg, thin_first
from bt_decision.visualize.standing import Standing, standing_of, turning_points
from bt_decision.visualize.text import markup
from bt_decision.visualize.timeline import Moment, Timeline, standings_at

_Part = TypeVar("_Part", bound=Hashable)
_MOST_EVENTS = 60
# The diagram shows these, or they are of use to verification only.
_DRAWN = {
    f"node.{n}" for n in ("started", "resumed", "waiting", "succeeded", "failed", "cancelled")
}
_UNSAID = ("code", "snapshot", "slot", "wait", "key", "role", "input")


class _Spans(Generic[_Part]):
    """Parts of a page, each with the stretches of moments at which it holds."""

    def __init__(self, last: int) -> None:
        self._last = last
        self.spans: dict[_Part, list[list[int]]] = {}

    def add(self, part: _Part, moment: int) -> None:
        spans = self.spans.setdefault(part, [])
        if spans and spans[-1][1] == moment - 1:
            spans[-1][1] = moment
        else:
            spans.append([moment, moment])

    def element(self, tag: str, part: _Part, content: str) -> str:
        return _during(tag, self.spans[part], self._last, content)


def _during(tag: str, spans: Sequence[Sequence[int]], last: int, content: str) -> str:
    """Without scripts, the page shows the last moment."""
    when = " ".join(f"{start}-{end}" for start, end in spans)
    hidden = ' class="off"' * (spans[-1][1] != last)
    return f'<{tag} data-when="{when}"{hidden}>{content}</{tag}>'


def run_page(timeline: Timeline, why: str, view: View, legend: bool) -> str:
    run, moments = timeline.run, timeline.moments
    last, heading = len(moments) - 1, run_heading(run)
    controls = (
        '<nav class="controls off"><button>← Back</button><button>Next →</button>'
        f'<input type="range" min="0" max="{last}" value="{last}" aria-label="Moment">'
        '<output aria-live="polite"></output></nav>'
    )
    news = (_during("div", [(n, n)], last, _news(moment)) for n, moment in enumerate(moments))
    rows = "".join(_blackboard(moments))
    board = f"<table><tbody>{rows}</tbody></table>" if rows else page.note("It is empty.")
    body = (
        page.header(*heading),
        controls,
        f'<div class="stage"><div>{"".join(_pictures(timeline, view, legend))}</div>',
        f"<aside><section>{''.join(news)}</section>",
        f"{page.section('Blackboard', board)}</aside></div>",
        page.section("Why", why),
    )
    return page.document(heading[0], "\n".join(body), page.asset("stepper.js"))


def _pictures(timeline: Timeline, view: View, legend: bool) -> Iterator[str]:
    """One for each version that the run has been on, folded alike at every moment."""
    last = len(timeline.moments) - 1
    versions: dict[Program, dict[int, dict[str, Standing]]] = {}
    for number, (moment, visits) in enumerate(timeline.replayed()):
        versions.setdefault(moment.program, {})[number] = standings_at(moment, visits)
    for program, by_moment in versions.items():
        wanted = turning_points(program, by_moment.values())
        outline = view.of(program, outline_of(program), wanted, by_moment[max(by_moment)])
        boxes = [box for _, box in walk(outline)]
        shown, whole = _Spans[tuple[Box, Standing]](last), _Spans[None](last)
        for number, standings in by_moment.items():
            whole.add(None, number)
            for box in boxes:
                shown.add((box, standing_of(box, standings)), number)
        layout, marks = lay_out(outline, shown.spans), marks_in(shown.spans, True)
        places = {placed.box: placed for placed in layout.boxes}
        pairs = [(places[box], standing) for box, standing in shown.spans]
        tree = [
            shown.element("g", (placed.box, standing), svg(placed, standing))
            for svg, ordered in ((edge_svg, thin_first(pairs)), (box_svg, pairs))
            for placed, standing in ordered
        ]
        heading = [program.name, f"version {program.version[:8]}"]
        picture = Picture(layout, heading, marks if legend else None).svg_around(
            "\n".join(tree), program.name
        )
        yield whole.element("div", None, page.figure(picture))


def _news(moment: Moment) -> str:
    title = f"Tick {moment.tick:,}" if moment.is_tick else f"After tick {moment.tick:,}"
    told = [event for event in moment.events if event.type not in _DRAWN]
    items = "".join(map(_event, told[:_MOST_EVENTS]))
    more = page.note(f"and {len(told) - _MOST_EVENTS:,} more") * (len(told) > _MOST_EVENTS)
    when = page.note(f"{moment.at:%Y-%m-%d %H:%M:%S} UTC")
    return f"<h2>{title}</h2>{when}<ol>{items}</ol>{more}"


def _event(event: Event) -> str:
    is_test = event.type.startswith(("condition.", "boundary."))  # Its keys are the user's own.
    data = {
        name: value
        for name, value in event.payload.items()
        if is_test or (name not in _UNSAID and value not in (None, [], {}))
    }
    node = (event.node or "") + "".join(f"[{position}]" for position in event.item)
    return f"<li><b>{markup(node)}</b> {event.type}<span>{markup(wording.fields(data))}</span></li>"


def _blackboard(moments: Sequence[Moment]) -> Iterator[str]:
    """A row for each value that a key has had. At its first moment, it says what it replaced."""
    last = len(moments) - 1
    histories: dict[str, list[tuple[int, str | None]]] = {}
    for number, moment in enumerate(moments):
        for key, value in moment.written.items():
            histories.setdefault(key, []).append((number, wording.value(value, room=600)))
        for key in moment.removed:
            histories[key].append((number, None))
    for key, history in histories.items():
        ends, before = [*(number - 1 for number, _ in history[1:]), last], None
        for (start, text), end in zip(history, ends, strict=True):
            news = "new" if before is None else f"{'removed; ' * (text is None)}was {before}"
            cells = f"<th>{markup(key)}</th><td>{markup(text or '')}"
            cells += f'<span class="news">{markup(news)}</span></td>'
            yield _during("tr", [(start, end if text else start)], last, cells)
            before = text
