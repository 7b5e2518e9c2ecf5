"""A flow is data: it loads from JSON, which has a schema, and which imports nothing."""

import json
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from bt_decision import Flow
from bt_decision.errors import FlowError, InvalidInput
from bt_decision.flow import flow_schema
from bt_decision.nodes import Decide
from tests import random_flows
from tests.promises.kit import approve, flow_of, wait_of

# The journal's kind makes no difference here.
pytestmark = pytest.mark.files

SCHEMA = Draft202012Validator(flow_schema())


def written(*children):
    return {
        "name": "claims",
        "input": {
            "type": "object",
            "properties": {"amount": {"type": "integer", "minimum": 1}},
            "required": ["amount"],
        },
        "params": {"limit": 100},
        "root": {"kind": "Sequence", "name": "root", "children": list(children)},
    }


SCORE = {"kind": "Signal", "name": "score", "fn": {"name": "f", "parameters": {"amount": "wait"}}}
REVIEW = {
    "kind": "Boundary",
    "name": "large",
    "when": "score > limit",
    "then": {
        "kind": "HumanGate",
        "name": "review",
        "options": ["approve", "reject"],
        "passing": ["approve"],
        "deadline": "48h",
    },
}


def test_a_flow_written_by_hand_runs_with_the_functions_given(engine):
    SCHEMA.validate(written(SCORE, REVIEW))
    flow = Flow.from_json(json.dumps(written(SCORE, REVIEW)), {"f": lambda amount: amount * 2})
    with pytest.raises(InvalidInput, match="amount"):
        engine.start(flow, {"amount": 0})
    assert approve(engine, engine.start(flow, {"amount": 60})).outcome == "approve"


def test_the_published_schema_is_a_json_schema():
    Draft202012Validator.check_schema(flow_schema())


@settings(max_examples=15)
@given(random_flows.flows(depth=2, agents=True))
def test_a_flows_json_fits_the_schema_and_loads_as_the_same_version(flow):
    data = json.loads(flow.to_json())
    SCHEMA.validate(data)
    assert Flow.from_json(flow.to_json()).version == flow.version
    assert Flow.from_json(json.dumps(dict(reversed(data.items())))).version == flow.version


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_saved_with_a_byte_order_mark_is_the_same_flow(encoding):
    text = json.dumps(written(SCORE, REVIEW))
    assert Flow.from_json(text.encode(encoding)).version == Flow.from_json(text).version


@pytest.mark.parametrize(
    ("node", "named"),
    [
        ({"kind": "Decid", "name": "yes", "outcome": "approve"}, 'Did you mean "Decide"'),
        ({"kind": "Decide", "name": "yes"}, "outcome"),
        ({"kind": "Decide", "name": "yes", "outcome": "approve", "overide": True}, "overide"),
        (REVIEW["then"] | {"quorum": 0}, "quorum"),
        (REVIEW["then"] | {"roles": "officer"}, "roles"),
        ({"kind": "Inverter", "name": "not"}, "child"),
    ],
)
def test_a_mistake_is_refused_by_the_loader_and_by_the_schema(node, named):
    assert not SCHEMA.is_valid(written(node))
    with pytest.raises(FlowError, match=named):
        Flow.from_json(json.dumps(written(node)))


def test_a_missing_function_is_named():
    with pytest.raises(FlowError, match='"f"'):
        Flow.from_json(json.dumps(written(SCORE)), {"g": lambda amount: 1})


def test_a_functions_name_is_never_imported(engine):
    node = SCORE | {"fn": {"name": "tabnanny.check"}}
    run = engine.start(Flow.from_json(json.dumps(written(node))), {"amount": 1})
    assert (wait_of(run).kind, "tabnanny" in sys.modules) == ("code", False)


def places(data):
    for key, value in list(data.items() if isinstance(data, dict) else enumerate(data)):
        yield data, key
        if isinstance(value, dict | list):
            yield from places(value)


ODD_VALUES = (
    None,
    True,
    -1,
    0.5,
    10**30,
    "",
    "a",
    "$x",
    [],
    [1],
    [[]],
    {},
    {"$ref": "#"},
    {"a": 1},
)


@settings(max_examples=80)
@given(random_flows.flows(depth=2, agents=True), st.randoms(use_true_random=True))
def test_json_with_any_value_out_of_place_loads_or_is_a_flow_error(flow, random):
    data = json.loads(flow.to_json())
    holder, key = random.choice(list(places(data)))
    holder[key] = random.choice(ODD_VALUES)
    try:
        loaded = Flow.from_json(json.dumps(data))
    except FlowError:
        return
    assert Flow.from_json(loaded.to_json()).version == loaded.version


@pytest.mark.files
def test_a_bad_optional_field_gets_one_message_without_the_flows_code(engine):
    flow = Flow.from_json(flow_of(Decide("approve")).to_json())
    with pytest.raises(InvalidInput, match=r"invalid: risk: [^;]*$"):
        engine.start(flow, {"risk": "high"})
