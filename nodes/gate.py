"""HumanGate and SignOff: RUNNING until people answer.

A passing answer, once `quorum` people have given it, is SUCCESS. An answer in `ask_again` runs its
subtree and puts the question again. Any other answer, or expiry, ends `root` at once with that
outcome. A gate never returns FAILURE, so a refusal cannot fall through to another branch.

While it is open, its wait holds who may answer and the votes. Then its memory holds the answer.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, ClassVar

from msgspec import Meta
from msgspec.structs import replace
from py_trees.behaviour import Behaviour
from pydantic import BaseModel

from bt_decision.core import effects, events, outcome
from bt_decision.core.calls import Call, FunctionSpec
from bt_decision.core.frame import Frame
from bt_decision.core.functions import function_of, spec_of
from bt_decision.core.interrupts import Ended
from bt_decision.core.names import Scope
from bt_decision.core.node import (
    RUNNING,
    SUCCESS,
    Branch,
    Claim,
    Name,
    Node,
    NodeSpec,
    Renewal,
    Reply,
)
from bt_decision.core.schema import schema_of
from bt_decision.core.state import OpenWait
from bt_decision.core.ticking import is_in_phase
from bt_decision.core.times import Duration, duration_micros, optional_duration, to_iso
from bt_decision.core.values import Fields, snapshot_id
from bt_decision.errors import FlowError, InvalidInput, NotAllowed, did_you_mean
from bt_decision.nodes import assignment
from bt_decision.nodes.assignment import Escalation, EscalationSpec, names, person

NOTIFY_ARGUMENTS = ("idempotency_key", "wait_id", "gate", "roles", "reviewers", "due", "occasion")


class GateSpec(NodeSpec, kw_only=True):
    options: list[Name] = []
    passing: list[Name] = []
    roles: list[Name] = []
    reviewers: list[Name] = []
    quorum: Annotated[int, Meta(ge=1)] = 1
    exclude_starter: bool = True
    require_reason: bool = False
    form: dict[str, Any] | None = None
    show: list[Name] | None = None
    deadline: str | None = None
    on_expiry: Name = "expired"
    escalate: list[EscalationSpec] = []
    notify: FunctionSpec | None = None
    key: Name | None = None
    ask_again: dict[str, Branch] = {}


class HumanGate(Node):
    """A person decides, and the answer becomes the outcome.

    `form` is a pydantic model that a passing answer must fill in. `show` lists the keys that the
    question is about; by default it is about the whole case. `notify` is called for each assignment
    and escalation, and may ask for wait_id, gate, roles, reviewers, due and occasion.
    """

    class Spec(GateSpec, tag="HumanGate"):
        pass

    branch_fields = ("ask_again",)
    can_wait = True
    steers = True
    passing_decides: ClassVar[bool] = True

    def __init__(
        self,
        name: str,
        options: Sequence[str] = ("approve", "reject"),
        passing: Sequence[str] = ("approve",),
        role: str | Sequence[str] | None = None,
        quorum: int = 1,
        deadline: Duration | None = None,
        on_expiry: str = "expired",
        ask_again: Mapping[str, Behaviour] | None = None,
        notify: Callable[..., Any] | None = None,
        *,
        reviewers: str | Sequence[str] | None = None,
        exclude_starter: bool = True,
        require_reason: bool = False,
        form: type[BaseModel] | None = None,
        show: Sequence[str] | None = None,
        escalate: Escalation | Sequence[Escalation] = (),
        key: str | None = None,
    ) -> None:
        function = function_of(notify)
        steps = [escalate] if isinstance(escalate, Escalation) else escalate
        if not all(isinstance(step, Escalation) for step in steps):
            raise FlowError(f'Gate "{name}": each step of escalate must be an Escalation.')
        spec = self.Spec(
            name=name,
            options=list(dict.fromkeys([*names(options), *(ask_again or ())])),
            passing=names(passing),
            roles=names(role),
            reviewers=names(reviewers),
            quorum=quorum,
            exclude_starter=exclude_starter,
            require_reason=require_reason,
            form=None if form is None else schema_of(form),
            show=None if show is None else names(show),
            deadline=optional_duration(deadline),
            on_expiry=on_expiry,
            escalate=[step.spec for step in steps],
            notify=spec_of(function),
            key=key,
            ask_again=dict(ask_again or {}),
        )
        super().__init__(spec, notify=function)
        if form is not None:
            self.models["form"] = form

    def stores(self) -> dict[str, Claim]:
        return self.own_key(Claim.SOLE if self.spec.form else Claim.OPTIONAL)

    def outcomes(self) -> Sequence[str]:
        spec = self.spec
        if not self.passing_decides and not self.program.root.contains(self):
            return ()
        silent = {*spec.ask_again, *(() if self.passing_decides else spec.passing)}
        expiry = [spec.on_expiry] if spec.deadline else []
        return [option for option in spec.options if option not in silent] + expiry

    def may_fail(self) -> bool:
        return False

    def bind(self, scope: Scope) -> None:
        spec = self.spec
        self.deadline = duration_micros(spec.deadline) if spec.deadline else None
        self.escalations = sorted(
            ((duration_micros(step.after), step) for step in spec.escalate), key=lambda s: s[0]
        )
        self._check_settings()
        self.shown = {name: scope.require(name, "in show") for name in spec.show or ()}
        self.reads |= {*(self.program.inputs if spec.show is None else self.shown.values())}
        if spec.notify:
            self.calls["notify"] = Call(self, "notify", spec.notify, scope, NOTIFY_ARGUMENTS)

    def facts(self, frame: Frame) -> Fields:
        """What the question is about: the keys in `show`, or else the whole blackboard."""
        if self.spec.show is None and not frame.scope:
            return frame.board
        return {name: frame.read(key) for name, key in self.fact_keys(frame).items()}

    def fact_keys(self, frame: Frame) -> dict[str, str]:
        """The key of each fact. Those of an item go by the names that its own nodes use."""
        if self.spec.show is not None:
            return self.shown
        names, scope = dict[str, str](), self.scope
        while scope.outer is not None:
            taken = {*frame.board, *names.values()}
            if scope.private:
                names |= {key: name for name, key in scope.keys.items() if name not in taken}
            scope = scope.outer
        return {names.get(key, key): key for key in frame.board}

    def _check_settings(self) -> None:
        spec = self.spec
        if not spec.options:
            raise FlowError("it has no options.")
        for option in (*spec.passing, *spec.ask_again):
            if option not in spec.options:
                raise FlowError(
                    f'"{option}" is not among its options ({", ".join(spec.options)}). '
                    "Say with passing= which answers go on."
                )
        if both := set(spec.passing) & set(spec.ask_again):
            raise FlowError(f'"{min(both)}" cannot be both passing and in ask_again.')
        if not spec.escalate and 0 < len(set(map(person, spec.reviewers))) < spec.quorum:
            raise FlowError(f"a quorum of {spec.quorum} needs at least as many reviewers.")
        if self.deadline is not None and any(at >= self.deadline for at, _ in self.escalations):
            raise FlowError(f"every escalation must come before the deadline, {spec.deadline}.")

    def advance(self, frame: Frame) -> Reply:
        slot = self.slot + frame.scope
        answer = frame.memory.get(slot)
        if answer is not None and "again" in answer:
            if frame.tick(self.spec.ask_again[answer["again"]]) is RUNNING:
                return RUNNING
            frame.run.forget(slot)
            answer = None
        if answer is None:
            if slot not in frame.run.waits:
                self._open(frame)
            return RUNNING
        if "by" not in answer or answer["outcome"] not in self.spec.passing:
            self._end(frame, answer)
            raise Ended
        if "applied" not in answer:
            if self.passing_decides:
                outcome.settle(frame.run, slot, answer)
            frame.run.remember(slot, answer | {"applied": True})
        return SUCCESS

    def _open(self, frame: Frame) -> None:
        run, spec, slot = frame.run, self.spec, self.slot + frame.scope
        detail: Fields = {"groups": [assignment.group(spec.roles, spec.reviewers)]}
        if spec.exclude_starter and "starter" in run.memory:
            detail["excluded"] = person(run.memory["starter"])
        due = None if self.deadline is None else run.now + self.deadline
        wake = run.now + self.escalations[0][0] if self.escalations else None
        wait = frame.open_wait(slot, "human", detail, due, wake)
        assigned = {"wait": run.wait_id(wait), **detail["groups"][0], "due": to_iso(due)}
        shown = {"proposed": run.outcome, "snapshot": snapshot_id(frame.board)}
        run.note(events.GATE_ASSIGNED, slot, assigned | shown)
        self._notify(frame, wait, detail["groups"][0], "assigned")

    def _notify(self, frame: Frame, wait: OpenWait, people: Fields, occasion: str) -> None:
        if "notify" in self.calls:
            due = None if wait.due is None else {"$datetime": to_iso(wait.due)}
            supplied = {"wait_id": frame.run.wait_id(wait), "gate": self.name, "due": due}
            supplied |= people | {"occasion": occasion}
            effects.request_notice(frame, self.calls["notify"], wait, supplied)

    def receive(self, frame: Frame, key: str, wait: OpenWait, cause: str, given: Fields) -> None:
        run, by = frame.run, given["by"]
        if cause == "reassign":
            roles = given["roles"] or [r for one in wait.detail["groups"] for r in one["roles"]]
            people = assignment.group(list(dict.fromkeys(roles)), given["reviewers"])
            run.note(events.GATE_REASSIGNED, key, given)
            frame.amend_wait(wait, groups=[people], holder=None)
            self._notify(frame, wait, people, "reassigned")
        elif cause == "release":
            if person(wait.detail.get("holder") or "") != person(by):
                raise NotAllowed(f'{by} has not claimed "{given["wait"]}", so cannot release it.')
            run.note(events.GATE_RELEASED, key, given)
            frame.amend_wait(wait, holder=None)
        elif why := assignment.refusal(wait.detail, by, given["roles"]):
            raise NotAllowed(f'{by} cannot {cause} "{given["wait"]}" ({self.name}): {why}.')
        elif cause == "claim":
            run.note(events.GATE_CLAIMED, key, given)
            frame.amend_wait(wait, holder=by)
        else:
            self._answer(frame, wait, given)

    def _answer(self, frame: Frame, wait: OpenWait, given: Fields) -> None:
        run, spec, slot, option = frame.run, self.spec, wait.slot, given["option"]
        if option not in spec.options:
            raise InvalidInput(
                f'"{option}" is not an option of {self.title}, which has '
                f"{', '.join(spec.options)}.{did_you_mean(option, spec.options)}"
            )
        if spec.require_reason and not given.get("reason", "").strip():
            raise InvalidInput(f"{self.title} needs a reason with every answer.")
        votes = [*wait.detail.get("votes", ()), [given["by"], option]]
        agreed = [voter for voter, vote in votes if vote == option]
        forms = [*wait.detail.get("forms", ()), given.get("form")]
        if option in spec.passing and len(agreed) < spec.quorum:
            run.note(events.GATE_ANSWERED, slot, given)
            frame.amend_wait(
                wait, votes=votes, holder=None, **{"forms": forms} if spec.form else {}
            )
            return
        if option in spec.ask_again:
            run.note(events.GATE_ANSWERED, slot, given)
            self._close(frame, wait, "answered")
            spec.ask_again[option].renew(frame, Renewal.REPEAT)
            run.remember(slot, {"again": option})
            return
        passes = option in spec.passing
        run.note(events.GATE_APPROVED if passes else events.GATE_REJECTED, slot, given)
        self._close(frame, wait, "answered")
        answer = {"outcome": option, "by": agreed}
        if given.get("reason"):
            answer["reason"] = given["reason"]
        run.remember(slot, answer)
        if self.key and spec.form and passes and spec.quorum > 1:
            # People's forms may differ, and no one of them may stand for all.
            frame.write(self.key, [f for f, v in zip(forms, votes, strict=True) if v[1] == option])
        elif self.key and (not spec.form or "form" in given):
            frame.write(self.key, given.get("form", option))
        if not passes:
            self._end(frame, answer)

    def _end(self, frame: Frame, answer: Fields) -> None:
        if not is_in_phase(frame.run, self):
            return  # Its answer is kept, and ends the tree if a path reaches it after all.
        slot = self.slot + frame.scope
        in_root = self.program.root.contains(self)
        if in_root:
            outcome.settle(frame.run, slot, answer)
        # Once the outcome is final, a refusal can only stop what was to follow from it.
        frame.run.ending = slot, not in_root

    def wake(self, frame: Frame, wait: OpenWait) -> None:
        run, level = frame.run, wait.detail.get("level", 0)
        timed = {"wait": run.wait_id(wait), "due": to_iso(wait.wake)}
        if level == len(self.escalations):
            run.note(events.GATE_EXPIRED, wait.slot, timed)
            self._close(frame, wait, "expired")
            answer = {"outcome": self.spec.on_expiry, "expired": True}
            run.remember(wait.slot, answer)
            self._end(frame, answer)
            return
        step, groups = self.escalations[level][1], wait.detail["groups"]
        later = self.escalations[level + 1 :]
        wait = replace(wait, wake=wait.opened + later[0][0] if later else wait.due)
        people = assignment.group(step.roles, step.reviewers)
        run.note(events.GATE_ESCALATED, wait.slot, timed | people | {"level": level + 1})
        if step.roles or step.reviewers:
            frame.amend_wait(wait, level=level + 1, groups=[*groups, people], holder=None)
            self._notify(frame, wait, people, "escalated")
        else:
            frame.amend_wait(wait, level=level + 1)
            self._notify(frame, wait, groups[-1], "reminded")

    def _close(self, frame: Frame, wait: OpenWait, how: str) -> None:
        frame.close_wait(wait.slot, how)
        if "notify" in self.calls:
            for key, other in list(frame.run.pressing_waits().items()):
                if effects.is_request(other) and other.detail.get("about") == wait.number:
                    effects.retract(frame, key)

    def withdraw(self, frame: Frame) -> None:
        if wait := frame.run.waits.get(self.slot + frame.scope):
            self._close(frame, wait, "cancelled")

    def saw_gap(self, frame: Frame, key: str) -> bool:
        """A finished gate about the whole case still stands when a later step gets its fact."""
        slot = self.slot + frame.scope
        has_votes = slot in frame.run.waits and "votes" in frame.run.waits[slot].detail
        answered = self.spec.show is not None and "by" in frame.memory.get(slot, ())
        return key in self.reads and (has_votes or answered)

    def revise(self, frame: Frame, changed: set[str]) -> None:
        slot = self.slot + frame.scope
        answer = frame.memory.get(slot, {})
        if "again" in answer:
            return
        if changed and (self.spec.show is None or self.reads & changed):
            self.withdraw(frame)
            self.reset(frame, Renewal.REPEAT)
        elif "applied" in answer:
            frame.run.remember(slot, {name: v for name, v in answer.items() if name != "applied"})


class SignOff(HumanGate):
    """A HumanGate whose passing answer lets the flow go on and leaves the outcome alone."""

    class Spec(GateSpec, tag="SignOff"):
        pass

    passing_decides = False
