"""A user's own py_trees Behaviour as a leaf. It returns what its `update()` returns.

It is ticked as py_trees would tick it, again and again under a reactive parent, and by every sweep
while it is RUNNING. An exception is a fault, and then none of its writes are kept.

Its memory holds whether it is `running`, and the `attributes` that differ from the original's.
"""

from bt_decision.core import events
from bt_decision.core.calls import Call, FunctionSpec
from bt_decision.core.frame import Frame
from bt_decision.core.interrupts import Fault, NeedsCode
from bt_decision.core.names import RUN_NAMES, Scope
from bt_decision.core.node import RUNNING, Claim, Name, Node, NodeSpec, Renewal, Reply
from bt_decision.core.values import Fields


class Leaf(Node):
    class Spec(NodeSpec, tag="Leaf"):
        fn: FunctionSpec
        reads: list[Name] = []
        writes: list[Name] = []

    steers = True

    def stores(self) -> dict[str, Claim]:
        return dict.fromkeys(self.spec.writes, Claim.SHARED)

    def bind(self, scope: Scope) -> None:
        self.fn = self.calls["fn"] = Call(self, "fn", self.spec.fn, scope)
        names = (*self.spec.reads, *self.spec.writes)
        self.sources = {name: scope.require(name, "among its blackboard keys") for name in names}
        self.reads = self.absences = set(self.sources.values())

    def may_fail(self) -> bool:
        return True

    def advance(self, frame: Frame) -> Reply:
        if not frame.run.world.has(frame, self.fn):
            raise NeedsCode(self.fn, self.slot + frame.scope)
        result = self._call(frame, cancel=False)
        if "error" in result:
            raise Fault(result["error"])
        status = Reply[result["status"]]
        return frame.hold(self, set(), polls=True) if status is RUNNING else status

    def cancel(self, frame: Frame) -> None:
        super().cancel(frame)
        slot = self.slot + frame.scope
        if frame.memory.get(slot, {}).get("running"):
            if frame.run.world.has(frame, self.fn):
                self._call(frame, cancel=True)
            frame.run.remember(slot, frame.memory.get(slot, {}) | {"running": False})

    def _call(self, frame: Frame, cancel: bool) -> Fields:
        run, slot = frame.run, self.slot + frame.scope
        memory = frame.memory.get(slot, {"running": False, "attributes": {}})
        result = run.world.ask(
            frame, self.fn, memory | {"board": self._board(frame), "cancel": cancel}
        )
        run.note(events.LEAF_TICKED, slot, result)
        run.witnessed += 1
        if "error" in result:
            return result
        after = {"running": result["status"] == "RUNNING", "attributes": result["attributes"]}
        if after != memory:
            run.remember(slot, after)
        # Only a new key calls for another tick. A leaf that counts its ticks would never settle.
        writes = run.writes + any(self.writes[name] not in frame.board for name in result["writes"])
        for name, value in result["writes"].items():
            frame.write(self.writes[name], value)
        for name in result["unset"]:
            frame.unset(self.writes[name])
        run.writes = writes
        return result

    def _board(self, frame: Frame) -> Fields:
        """Its keys that have values. An absent input field is not among them."""
        board = {}
        for name, key in self.sources.items():
            if key in self.program.params or key in RUN_NAMES:
                board[name] = frame.constant(key)
            elif key in frame.board and (
                frame.board[key] is not None or key not in self.program.inputs
            ):
                board[name] = frame.board[key]
        return board

    def revise(self, frame: Frame, changed: set[str]) -> None:
        """One that has finished starts afresh, so that its writes do not outlive their branch."""
        if not frame.memory.get(self.slot + frame.scope, {}).get("running"):
            super().reset(frame, Renewal.REPEAT)

    def reset(self, frame: Frame, why: Renewal) -> None:
        """Its attributes outlive an attempt, as they would in py_trees."""
