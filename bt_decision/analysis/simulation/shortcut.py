"""The fast path: cases on a path that the step has already walked get its ending without a step.

Nothing here knows what a node does. The step teaches each path (tracing.py), the paths form a tree
(paths.py), and the tree becomes a function (writing.py) that hands any other case back to the step.
"""

from collections.abc import Sequence
from functools import partial
from itertools import count, repeat, takewhile
from types import CoroutineType
from typing import Any

from pydantic import BaseModel

from bt_decision.analysis.simulation.batches import Batch
from bt_decision.analysis.simulation.paths import MOST_FORKS, Fork
from bt_decision.analysis.simulation.playing import Stage, fields_of, recorded
from bt_decision.analysis.simulation.responders import Response
from bt_decision.analysis.simulation.tracing import (
    Ask,
    Draw,
    Failed,
    Found,
    Place,
    Test,
    TracedRun,
    instrumented,
)
from bt_decision.analysis.simulation.virtual import Ending
from bt_decision.analysis.simulation.writing import Decide, Writer
from bt_decision.calling import describe, invoke
from bt_decision.core.calls import Call
from bt_decision.core.frame import Frame
from bt_decision.core.interrupts import Missing
from bt_decision.core.state import RunState
from bt_decision.core.values import Fields, Frozen
from bt_decision.flow.validation import freeze_fields, validate

# Taking one case step by step costs about as much as writing and compiling this many forks.
_FORKS_PER_MISS = 3


class Shortcut:
    def __init__(self, stage: Stage) -> None:
        self.flow, self.stage = stage.flow, stage.for_flow(instrumented(stage.flow))
        self.root = Fork()
        # How many cases took the full step.
        self.stepped = 0
        self._misses = self._compiled_size = 0
        self._snapshots: dict[str, Frozen] = {}
        self._decide: Decide = self._unaided

    def run(self, batch: Batch) -> Sequence[Ending]:
        root = self.root
        if root.size > self._compiled_size and self._misses * _FORKS_PER_MISS >= root.size:
            self._decide, self._misses, self._compiled_size = self._compile(), 0, root.size
        # It holds the large values of the known paths, and of this batch alone.
        self._scratch = RunState("", self.stage.flow.program, None, self.stage.start)  # type: ignore[arg-type]
        self._scratch.snapshots.update(self._snapshots)
        self._frame = Frame(self._scratch)
        return list(map(self._decide, batch.cases, batch.ids, batch.labels or repeat(None)))

    def _compile(self) -> Decide:
        helpers = {
            "validate": partial(validate, self.flow.input, what=""),
            "freeze": self._freeze,
            "thaw": lambda frozen: self._scratch.thaw(frozen),
            "failed": lambda error: Failed(describe(error)),
            "settle": self._settle,
            "test": self._test,
            "draw": self._draw,
            "stand_in": self._stand_in,
            "take_steps": self._take_steps,
        }
        stand_ins = {node.number for node in self.stage.responders}
        return Writer(self.flow, helpers, stand_ins).compile(self.root)

    def _unaided(self, case: Any, case_id: object, label: str | None) -> Ending:
        return self._take_steps(case, case_id, label, None, True, {})

    def _take_steps(
        self,
        case: Any,
        case_id: object,
        label: str | None,
        board: Fields | None,
        is_new: bool,
        variables: Fields,
    ) -> Ending:
        names = takewhile(variables.__contains__, (f"t{number}" for number in count()))
        is_new = is_new and self.root.size < MOST_FORKS
        run = TracedRun(self.stage, case_id, label, map(variables.get, names), is_new)
        run.run.read_snapshot = self._scratch.snapshot_bytes
        ending = run.decide(fields_of(self.flow, run.run, case) if board is None else board)
        self.stepped += 1
        if run.is_lesson:
            self._misses += 1
            self._snapshots |= run.snapshots
            self.root.learn(run.probes, ending if run.is_tracing else None, [*run.shifts.values()])
        return ending

    # What the written code calls.

    def _freeze(self, valid: BaseModel) -> Fields:
        return freeze_fields(self._scratch, valid)

    def _at(self, place: Place, board: Fields, case_id: object) -> Frame:
        run, frame = self._scratch, self._frame
        run.id, run.outcome, run.now, frame.board = str(case_id), place.outcome, place.now, board
        return frame

    def _test(self, probe: Test, board: Fields, case_id: object, label: str | None) -> bool | str:
        try:
            return bool(
                probe.node.expressions[0].evaluate(self._at(probe.place, board, case_id))[0]
            )
        except Missing as missing:
            return missing.label

    def _draw(
        self, probe: Draw, board: Fields, case_id: object, label: str | None
    ) -> Response | None:
        frame = self._at(probe.place, board, case_id)
        return probe.responder.draw(frame, self.stage.subject(case_id, label), probe.turn)

    def _stand_in(self, probe: Ask, board: Fields, case_id: object, label: str | None) -> Frozen:
        draw = Draw(self.stage.responders[probe.call.node], probe.place, probe.turn, probe.told)
        response = self._draw(draw, board, case_id, label)
        assert response is not None
        if response.error is not None:
            return Failed(response.error)
        return self._settle(probe.call, response.value)

    def _settle(self, call: Call, value: Any) -> Frozen:
        """A signal's frozen value, Found or Failed."""
        if type(coroutine := value) is CoroutineType:
            try:
                value = invoke(lambda: coroutine, {})
            except Exception as error:
                return Failed(describe(error))
        result = recorded(self._scratch, call, value)
        if "error" in result:
            return Failed(result["error"])
        if call.node.spec.finding:
            return Found(result["value"], result.get("confidence"), result.get("candidates", []))
        return result["value"]
