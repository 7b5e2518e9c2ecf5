"""Writes a tree of known paths as one Python function. Users' text enters it as repr only.

def decide(case, case_id, label):
    ... validate, and put each input field in a variable ...
    t0 = c1(risk_score=x0)          # a signal
    if t0 > 0.9 and x1 > 1000000:   # an expression, from its own compiler
        return c2                   # the ending that the step gave on this path
    ...
    return take_steps(...)          # anything else, with the signals computed so far
"""

from collections.abc import Callable
from typing import Any

from bt_decision.analysis.simulation.paths import Fork, is_same, shifted
from bt_decision.analysis.simulation.tracing import (
    Absent,
    Ask,
    Draw,
    Failed,
    Place,
    Test,
    Told,
    blurred,
)
from bt_decision.analysis.simulation.virtual import Ending
from bt_decision.core.expressions import OPERATIONS
from bt_decision.core.times import to_iso
from bt_decision.core.values import PLAIN, Fields, is_simple
from bt_decision.flow import Flow

Decide = Callable[[Any, object, str | None], Ending]

_SCALARS = {"number": "float", "integer": "int", "string": "str", "boolean": "bool"}
_TEMPLATE = """
def decide(case, case_id, label):
    try:
        if type(case) is dict:
            valid = check(case, by_name=True)
            if {doubtful}:
                validate(case)
        else:
            valid = validate(case)
        board = valid.__dict__
        {load}
        if not ({simple}):
            board = freeze(valid)
            {load}
            if not ({plain}):
                board = None
    except Exception:
        board = None
    is_new = board is not None
    while is_new:
        try:
{body}
        except Exception:
            break
    return take_steps(case, case_id, label, board, is_new, locals())
"""


class Writer:
    """`helpers` gives the names that the code calls for whatever it does not do itself."""

    def __init__(self, flow: Flow, helpers: Fields, stand_ins: set[int]) -> None:
        self.program, self.model, self.stand_ins = flow.program, flow.input, stand_ins
        self.names: Fields = {**OPERATIONS, **helpers, "PLAIN": PLAIN, "Failed": Failed}
        self.names |= {"is_simple": is_simple, "is_same": is_same}
        self.names |= {"blurred": blurred, "shifted": shifted}
        self.names["check"] = self.model.__pydantic_validator__.validate_python
        self.inputs = {key: f"x{number}" for number, key in enumerate(self.program.inputs)}
        self.scalars = {self.inputs[key]: kind for key in self.inputs if (kind := self._kind(key))}
        self.lines: list[str] = []

    def _kind(self, key: str) -> str | None:
        """The type of a field that is never absent and is its own frozen form."""
        schema = self.program.inputs[key]
        return None if "format" in schema else _SCALARS.get(str(schema.get("type")))

    def compile(self, root: Fork) -> Decide:
        self._write(root, 3, frozenset(self.scalars))
        fields = self.model.__pydantic_fields__.values()
        doubts = ["valid.__pydantic_extra__"] * (self.model.model_config.get("extra") == "allow")
        if not all(field.is_required() for field in fields):  # A misspelt key would go unseen.
            doubts.append(f"len(case) > len(valid.__pydantic_fields_set__) < {len(fields)}")
        simple = (_is_simple(name, self.scalars.get(name)) for name in self.inputs.values())
        source = _TEMPLATE.format(
            doubtful=" or ".join(doubts) or "False",
            load="; ".join(f"{name} = board[{key!r}]" for key, name in self.inputs.items()),
            simple=" and ".join([f"len(board) == {len(fields)}", *simple]),
            plain=" and ".join(f"type({name}) in PLAIN" for name in self.scalars) or "True",
            body="\n".join(self.lines),
        )
        exec(source, self.names)
        decide: Decide = self.names["decide"]
        return decide

    def _constant(self, value: Any) -> str:
        if value is None or (type(value) in PLAIN and is_simple(value)):
            return f"({value!r})"
        name = f"c{len(self.names)}"
        self.names[name] = value
        return name

    def _write(self, fork: Fork, depth: int, plain: frozenset[str]) -> None:
        """The largest branch goes on at the same depth, so nesting grows as a logarithm."""

        def say(*lines: str) -> None:
            self.lines += ("    " * depth + line for line in lines)

        while (probe := fork.probe) is not None:
            if isinstance(probe, Ask):
                plain = self._ask(probe, plain, say)
                fork = fork.branches[0][1]
                continue
            *others, (last, largest) = sorted(fork.branches, key=lambda branch: branch[1].size)
            matches, is_binary = self._probe(probe, plain, say)
            for result, branch in others:
                say(f"if {matches(result)}:")
                self._write(branch, depth + 1, plain)
            if not (is_binary and others):
                say(f"if not {matches(last)}:", f"    is_new = {not fork.is_full}", "    break")
            fork = largest
        ending = self._constant(fork.ending)
        if fork.shifts:
            delays = "".join(f"t{shift.told}.after, " for shift in fork.shifts)
            ending = f"shifted({ending}, {self._constant(fork.shifts)}, ({delays}))"
        say(f"return {ending}" if fork.ending else "is_new = False; break")

    def _probe(
        self, probe: Test | Absent | Draw, plain: frozenset[str], say: Callable[..., None]
    ) -> tuple[Callable[[Any], str], bool]:
        """How to test for each result, and whether there can be only two."""
        if isinstance(probe, Draw):
            say(f"result = t{probe.told} = draw({self._site(probe)})")
            if probe.slack is not None:
                say(f"result = blurred(result, {self._constant(probe.slack)})")
            return lambda reply: f"is_same({self._constant(reply)}, result)", False
        if isinstance(probe, Absent):
            name = self.inputs[probe.key]
            source = "False" if name in plain else f"({name} is None)"
        else:
            expression, general = probe.node.expressions[0], f"test({self._site(probe)})"
            values = {fact.key: self._value(fact.key, probe.place) for fact in expression.facts}
            sure = {key for key in values if self._is_plain(key, values[key], probe.place, plain)}
            if expression.absences or any(fact.path for fact in expression.facts):
                source = general
            else:
                source = expression.inline(lambda fact: values[fact.key])
                if guards := [f"type({values[key]}) in PLAIN" for key in values if key not in sure]:
                    source = f"{source} if {' and '.join(guards)} else {general}"
            if source.endswith(general):
                say(f"result = {source}")
                return lambda result: f"(result == {result!r})", False
        return lambda holds: source if holds else f"(not {source})", True

    def _is_plain(self, key: str, value: str, place: Place, plain: frozenset[str]) -> bool:
        is_literal = value.startswith("(") and value != "(None)"
        return is_literal or value in plain or (key == "outcome" and place.outcome is not None)

    def _value(self, key: str, place: Place) -> str:
        """The source of a key's frozen value."""
        if key in self.inputs:
            return self.inputs[key]
        if key in self.program.params:
            return self._constant(self.program.recorded_params[key])
        if key == "run_id":
            return "str(case_id)"
        if key in ("outcome", "now"):
            now = {"$datetime": to_iso(place.now)}
            return self._constant(place.outcome if key == "outcome" else now)
        source = place.sources.get(key)
        if isinstance(source, Told):
            return f"t{source.number}{f'.{source.part}' if source.part else ''}"
        return self._constant(source and source.value)

    def _site(self, probe: Test | Ask | Draw) -> str:
        """The arguments of a helper, which does the probe on a real frame."""
        place = probe.place
        present = (key for key, source in place.sources.items() if source is not None)
        stored = "".join(f", {key!r}: {self._value(key, place)}" for key in present)
        board = f"{{**board{stored}}}" if stored else "board"
        return f"{self._constant(probe)}, {board}, case_id, label"

    def _ask(self, probe: Ask, plain: frozenset[str], say: Callable[..., None]) -> frozenset[str]:
        call, told = probe.call, f"t{probe.told}"
        function = call.function
        if function is None or call.node.number in self.stand_ins:
            say(f"{told} = stand_in({self._site(probe)})", f"if type({told}) is Failed: break")
            return plain
        keys = {source[0]: source[1] for source in (*call.facts, *call.constants)}
        arguments: list[str] = []
        for name in probe.args.keys() & function.spec.parameters.keys():
            value = self._value(keys[name], probe.place)
            if not self._is_plain(keys[name], value, probe.place, plain):
                # Before the `try`, so that only the function's own exceptions count as its faults.
                thawed = f"a{len(arguments)}"
                say(f"{thawed} = {value} if type({value}) in PLAIN else thaw({value})")
                value = thawed
            arguments.append(f"{name}={value}")
        declared = None if call.node.spec.finding else getattr(function, "value_type", Any)
        kind = declared.__name__ if isinstance(declared, type) and declared in PLAIN else None
        is_final = _is_simple(told, kind) if kind or declared is Any else "False"
        say(
            "try:",
            f"    {told} = {self._constant(function.fn)}({', '.join(sorted(arguments))})",
            "except Exception as error:",
            f"    {told} = failed(error); break",
            f"if not ({is_final}):",
            f"    {told} = settle({self._constant(call)}, {told})",
            f"    if type({told}) {'not in PLAIN' if kind else 'is Failed'}: break",
        )
        return plain | {told} if kind else plain


def _is_simple(name: str, kind: str | None) -> str:
    """A quick test that passes only simple values. What fails it is checked in full."""
    quick = {
        "bool": "",
        "int": f" and -2**63 < {name} < 2**63",
        "float": f" and {name} - {name} == 0.0",
        "str": f" and len({name}) < 1000 and {name}.isascii()",
    }
    return f"type({name}) is {kind}{quick[kind]}" if kind else f"is_simple({name})"
