"""Customer support: an automatic reply, an operator or an escalation; refunds need a person.

The agents look for cue words in English and Japanese. However they misread a message, no money
moves and no contract changes without a supervisor: the flow's guarantees prove it.
"""

import re
from random import Random
from typing import Any, Literal
from unicodedata import normalize

from pydantic import BaseModel, Field, NonNegativeInt

from bt_decision import Engine, Flow, Guarantee, Wait
from bt_decision.nodes import (
    Action,
    Boundary,
    Candidate,
    Decide,
    Escalation,
    Finding,
    Rule,
    Signal,
    SignOff,
    parallel,
    selector,
    sequence,
)

Intent = Literal["delivery", "return", "refund", "contract", "complaint", "outage"]

CUES: dict[Intent, str] = {
    "delivery": r"\b(deliver|shipp|track|arriv|parcel)|配送|配達|発送|届",
    "return": r"\b(return|exchange|send (it )?back)|返品|交換",
    "refund": r"\b(refund|reimburs|money back|charged twice)|返金|払い戻",
    "contract": r"\b(contract|subscription|my plan|upgrade)|契約|解約|プラン",
    "complaint": r"\b(complain|rude|disappoint)|クレーム|苦情|失礼",
    "outage": r"\b(outage|is down|error|can(no|')t log)|障害|エラー|つながら",
}
ANGER = r"\b(furious|angry|unacceptable|outrageous|worst|lawyer)|!!+|許せ|最悪|ひどい|訴え"
FAQ = {
    "delivery": "You can follow order {} under Orders, then Tracking.",
    "return": "A return label for order {} is under Orders, then Returns.",
}


class Inquiry(BaseModel):
    message: str = Field(min_length=1, max_length=20_000)
    order_number: str | None = Field(None, min_length=1)
    earlier_contacts: NonNegativeInt = Field(0, description="About this same matter.")


def count_cues(pattern: str, message: str) -> int:
    return len(re.findall(pattern, normalize("NFKC", message).casefold()))


def topics(message: str) -> dict[Intent, int]:
    return {intent: n for intent, cues in CUES.items() if (n := count_cues(cues, message))}


def intent_agent(message: str) -> Finding[Intent]:
    """Each topic is a candidate, as sure as its share of the cue words. There may be none."""
    found = topics(message)
    total = sum(found.values())
    return Finding(
        candidates=[Candidate(intent, round(n / total, 2)) for intent, n in found.items()],
        model="cue words",
        reasoning=[f"{intent}: {n} of {total} cues" for intent, n in found.items()],
    )


def complexity_agent(message: str, earlier_contacts: int) -> float:
    """From 0 to 1. It grows with further topics, earlier contacts and length."""
    further_topics = max(0, len(topics(message)) - 1)
    return min(100, 30 * further_topics + 20 * earlier_contacts + len(message) // 20) / 100


def anger_agent(message: str) -> float:
    return min(1.0, count_cues(ANGER, message) / 2)


def send_faq(intent: str, order_number: str) -> str:
    """This and the four below stand in for the help desk and billing. Each says what it did."""
    return FAQ[intent].format(order_number)


def ask_for_order(intent: str) -> str:
    return f"Which order is your {intent} request about?"


def open_ticket(outcome: str, run_id: str) -> str:
    return f"{'senior staff' if outcome == 'escalate' else 'operators'}: {run_id}"


def pay_refund(order_number: str, idempotency_key: str) -> str:
    return f"refund-{idempotency_key[:12]}"


def change_contract(message: str, idempotency_key: str) -> str:
    return f"change-{idempotency_key[:12]}"


routing = selector(
    "routing",
    Rule(
        "upset or hard",
        "anger >= angry_at or complexity >= hard_at",
        "escalate",
        why="It needs someone experienced",
    ),
    Rule(
        "unclear",
        "intent is None or intent.confidence < min_confidence",
        "operator",
        why="We are not sure what they want",
    ),
    Rule(
        "which order",
        "intent in ('delivery', 'return', 'refund') and order_number is None",
        "clarify",
        why="The order's number is missing",
    ),
    Rule("wants money back", "intent == 'refund'", "refund", why="They ask for a refund"),
    Rule("wants other terms", "intent == 'contract'", "contract", why="It is about their contract"),
    Rule(
        "simple",
        "intent in ('delivery', 'return') and complexity < simple_below",
        "auto_reply",
        why="The FAQ answers it",
    ),
    Decide("operator", "The FAQ does not answer it"),
)

flow = Flow(
    "support",
    input=Inquiry,
    params={"min_confidence": 0.7, "simple_below": 0.3, "hard_at": 0.7, "angry_at": 0.5},
    root=sequence(
        "triage",
        parallel(
            "agents",
            Signal("intent", intent_agent, version="1"),
            Signal("complexity", complexity_agent, version="1"),
            Signal("anger", anger_agent, version="1"),
        ),
        routing,
        Boundary(
            "money or contract",
            "outcome in ('refund', 'contract')",
            then=SignOff("approval", role="supervisor", escalate=Escalation("1d", role="manager")),
        ),
    ),
    on={
        "auto_reply": Action("reply", send_faq),
        "clarify": Action("ask for the order", ask_for_order),
        "operator": Action("hand over", open_ticket, idempotent=True),
        "escalate": Action("call senior staff", open_ticket, idempotent=True),
        "refund": Action("pay refund", pay_refund, idempotent=True, once_per="order_number"),
        "contract": Action("change contract", change_contract, idempotent=True),
    },
    guarantees=[
        Guarantee("pay refund", only_after="approval"),
        Guarantee("change contract", only_after="approval"),
    ],
)

# Invented requests, and how often each is made.
REQUESTS = {
    "Where is my parcel? The tracking page is empty.": 22,
    "注文した商品はいつ届きますか。": 12,
    "The shoes are too small. How do I return them?": 14,
    "サイズが合わないので返品したいです。": 6,
    "I was charged twice. Please refund one payment.": 9,
    "壊れていたので返金してください。": 4,
    "I would like to upgrade my plan.": 6,
    "I want to complain: your driver was rude.": 5,
    "The site is down and I cannot log in.": 6,
    "Do you sell gift cards?": 4,
}


def cases(n: int, seed: int = 0) -> list[dict[str, Any]]:
    """Invented inquiries. Some raise two matters, and some are angry."""
    random = Random(seed)

    def case(number: int) -> dict[str, Any]:
        parts = random.choices(
            list(REQUESTS), list(REQUESTS.values()), k=2 if random.random() < 0.12 else 1
        )
        if random.random() < 0.08:
            parts.append(random.choice(("This is unacceptable!!", "I am furious.")))
        return {
            "message": " ".join(dict.fromkeys(parts)),
            "order_number": f"O-{seed}-{number}" if random.random() < 0.9 else None,
            "earlier_contacts": random.choices((0, 1, 2, 4), (75, 15, 7, 3))[0],
        }

    return [case(number) for number in range(1001, 1001 + n)]


def play(engine: Engine, wait: Wait) -> None:
    """A supervisor who agrees, unless the matter has been gone over twice already."""
    if engine.get(wait.run_id).blackboard["earlier_contacts"] < 2:
        option, reason = "approve", "The account bears it out"
    else:
        option, reason = "reject", "Settled in an earlier contact"
    engine.answer(wait.id, option, by="chi", roles=["supervisor"], reason=reason)
