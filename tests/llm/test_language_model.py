import asyncio
import gc
import json
import logging
import weakref
from typing import Literal

import pytest
from pydantic import BaseModel, Field

from bt_decision import Engine, Flow
from bt_decision.errors import FlowError
from bt_decision.llm import LanguageModel
from bt_decision.nodes import Decide, Finding, Rule, Signal, selector, sequence
from tests.llm.server import FakeModel, Handler

KEY = "sk-0123456789abcdef"
REFUND = '{"kind": "refund", "confidence": 0.9, "reasoning": "asks for money back"}'


class Ticket(BaseModel):
    text: str


class Intent(BaseModel):
    kind: Literal["refund", "question"]
    confidence: float = Field(ge=0, le=1)
    reasoning: str = ""


def triage(agent):
    refund = Rule("refund", "intent.kind == 'refund' and intent.confidence > 0.5", "escalate")
    return Flow(
        "triage",
        sequence("s", Signal("intent", agent), selector("p", refund, Decide("reply"))),
        input=Ticket,
    )


def asking(model):
    return model.agent("classify", Intent, "Classify: {text}")


def decide(*replies, **options):
    """The run, all its events, and the requests that the server got."""
    left = list(replies)
    with (
        FakeModel(lambda _: left.pop(0) if left[1:] else left[0]) as server,
        Engine(":memory:") as engine,
    ):
        model = LanguageModel("tiny", server.url, **{"api_key": KEY} | options)
        run = engine.start(triage(asking(model)), {"text": "my {money} back"})
        assert engine.replay(run.id).ok
        return run, engine.events(run.id), server.requests


@pytest.mark.parametrize("mode", ["native", "tool", "prompted"])
def test_a_reply_is_typed_and_its_provenance_recorded(mode):
    run, events, (request,) = decide(REFUND, mode=mode)
    (signal,) = [event.payload for event in events if event.type == "signal.generated"]
    signal["response"] = json.dumps(json.loads(signal["response"]))
    assert (run.outcome, type(run.blackboard["intent"])) == ("escalate", Intent)
    assert {
        name: signal[name]
        for name in ("model", "prompt", "response", "reasoning", "confidence", "tokens")
    } == {
        "model": "tiny-0127",
        "prompt": "Classify: my {money} back",
        "response": REFUND,
        "reasoning": ["asks for money back"],
        "confidence": 0.9,
        "tokens": {"input": 25, "output": len(REFUND)},
    }
    assert request["key"] == f"Bearer {KEY}"


@pytest.mark.parametrize(
    "reply",
    [
        "Sure!",
        "",
        '{"kind": "gift", "confidence": 1}',
        '{"kind": "refund", "confidence": 90}',
        REFUND[:30],
        503,
    ],
)
def test_a_malformed_reply_is_tried_a_bounded_number_of_times_and_never_decides(reply):
    run, _, requests = decide(reply, retries=1)
    assert (run.status, run.proposed, len(requests)) == ("error", None, 2)


@pytest.mark.parametrize("first", ["Sure!", 503])
def test_a_second_try_can_succeed(first):
    assert decide(first, REFUND)[0].outcome == "escalate"


def test_a_silent_server_is_a_fault_after_the_timeout():
    assert "did not reply within 200ms" in decide(None, timeout="200ms")[0].error


@pytest.mark.parametrize("reply", [401, f"Bad key {KEY}", REFUND.replace("money", KEY)])
def test_no_key_reaches_the_record_or_the_log(reply, caplog):
    caplog.set_level(logging.INFO)
    run, events, _ = decide(reply, retries=0)
    assert run.status == "error"
    assert KEY not in f"{events} {caplog.text}"


def test_a_hosted_provider_uses_its_own_key_and_no_other_server_gets_it(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    assert KEY not in decide(REFUND, api_key=None)[2][0]["key"]
    with FakeModel(lambda _: REFUND) as server, Engine(":memory:") as engine:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        run = engine.start(triage(asking(LanguageModel("openai-chat:tiny"))), {"text": "x"})
    assert (run.outcome, server.requests[0]["key"]) == ("escalate", f"Bearer {KEY}")


def test_rules_and_a_model_are_interchangeable_behind_one_flow_version():
    def classify(text: str) -> Finding[Intent]:
        return Finding(
            Intent(kind="refund" if "back" in text else "question", confidence=1), confidence=1
        )

    assert triage(classify).version == triage(asking(LanguageModel("tiny", "unused"))).version


@pytest.mark.parametrize("prompt", ["{text.__class__}", "{}", 'Reply {"a": 1}', "{"])
def test_a_prompts_placeholders_are_plain_names(prompt):
    with pytest.raises(FlowError, match="plain names"):
        LanguageModel("tiny").agent("a", Intent, prompt)


@pytest.mark.parametrize("prompt", ["Is {amount:.2f} much?", "Reply as {kind: refund}"])
def test_a_placeholder_that_could_never_be_filled_is_refused_at_once(prompt):
    with pytest.raises(FlowError, match="plain names"):
        LanguageModel("tiny").agent("classify", str, prompt)


@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_an_agent_lets_go_of_event_loops_that_have_closed(monkeypatch):
    monkeypatch.setattr(Handler, "protocol_version", "HTTP/1.1")  # Connections stay open.
    loops = weakref.WeakSet()

    async def ask(agent):
        loops.add(asyncio.get_running_loop())
        await agent(text="hello")

    with FakeModel(lambda _: REFUND) as server:
        agent = asking(LanguageModel("tiny", server.url))
        for _ in range(4):
            asyncio.run(ask(agent))
        gc.collect()
        assert len(loops) == 1
        del agent
        gc.collect()
