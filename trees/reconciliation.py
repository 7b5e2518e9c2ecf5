"""Payment matching: a plan proposes an invoice, and exact rules say whether it is paid.

Agents propose, the record freezes what they said, pure rules check it, and only then is there an
effect. The plan is given a goal and finds its own way: rules first, then a language model if
`build` was given one, and a clerk for a line that nothing can read.
"""

from collections import Counter
from datetime import date, timedelta
from decimal import Decimal
from difflib import SequenceMatcher
from random import Random
from typing import TYPE_CHECKING, Any, Literal

from pydantic import BaseModel, Field

from bt_decision import Engine, Flow, Guarantee, Wait
from bt_decision.nodes import (
    Action,
    Candidate,
    Decide,
    Finding,
    Plan,
    Rule,
    SignOff,
    Step,
    selector,
    sequence,
)
from bt_decision.trees._statements import amounts_in, bare_name, split_line

if TYPE_CHECKING:
    from bt_decision.llm import LanguageModel

# Confidence in a name that is the same, and the most for a guess, which is never a full match.
SAME_NAME, GUESS = 0.95, 0.85


class Customer(BaseModel):
    id: str
    name: str
    aliases: list[str] = []


class Invoice(BaseModel):
    number: str
    customer_id: str
    amount: Decimal = Field(gt=0)
    status: Literal["unpaid", "paid", "cancelled"] = "unpaid"


class Payment(BaseModel):
    """A statement's line, with the part of the books that it is matched against."""

    line: str = Field(min_length=1, max_length=500)
    customers: list[Customer]
    invoices: list[Invoice]


class Statement(BaseModel):
    paid_on: date
    amount: Decimal = Field(gt=0)
    payer_name: str


class Reading(Statement):
    """What a model says that the line holds."""


class Payer(BaseModel):
    customer_id: str | None
    confidence: float = Field(ge=0, le=1)


class ReasonedPayer(Payer):
    reasoning: str


class Proposal(BaseModel):
    invoice: str
    status: str
    due: Decimal
    difference: Decimal


def parse_line(line: str) -> Statement:
    paid_on, amount, payer_name = split_line(line)
    return Statement(paid_on=paid_on, amount=amount, payer_name=payer_name)


def confirm_reading(reading: Reading, line: str) -> Statement:
    """A model may find the amount in the line. It may not make one up."""
    if reading.amount not in amounts_in(line):
        raise ValueError(f"the line does not hold the amount {reading.amount}")
    return Statement(**dict(reading))


def names_of(customer: Customer) -> set[str]:
    return {bare_name(name) for name in (customer.name, *customer.aliases)} - {""}


def same_name(statement: Statement, customers: list[Customer]) -> Finding[Payer]:
    name = bare_name(statement.payer_name)
    found = [customer for customer in customers if name in names_of(customer)]
    if len(found) != 1:
        raise LookupError(f'{len(found)} customers are called "{name}"')
    why = f'"{statement.payer_name}" is "{name}", a name of {found[0].name}'
    payer = Payer(customer_id=found[0].id, confidence=SAME_NAME)
    return Finding(payer, confidence=SAME_NAME, model="rules", reasoning=[why])


def similar_name(statement: Statement, customers: list[Customer]) -> Finding[Payer]:
    """Every customer whose name is mostly the same, or none. Equals share their confidence."""
    name = bare_name(statement.payer_name)

    def likeness(customer: Customer) -> float:
        ratios = (SequenceMatcher(None, name, known).ratio() for known in names_of(customer))
        return max(ratios, default=0)

    alike = {customer.id: ratio for customer in customers if (ratio := likeness(customer)) > 0.6}
    equals = Counter(alike.values())
    payers = [
        Payer(customer_id=customer_id, confidence=round(GUESS * ratio / equals[ratio], 2))
        for customer_id, ratio in alike.items()
    ]
    return Finding(candidates=[Candidate(p, p.confidence) for p in payers], model="rules")


def list_invoices(payer: Payer | None, invoices: list[Invoice]) -> list[Invoice]:
    return [invoice for invoice in invoices if payer and invoice.customer_id == payer.customer_id]


def propose(
    statement: Statement, payer: Payer | None, candidates: list[Invoice]
) -> Finding[Proposal]:
    """The invoice nearest in amount, an unpaid one first. Between equals it is only a guess."""
    if payer is None or not candidates:
        return Finding(model="rules", reasoning=["no customer with an invoice fits the name"])

    def proposal(invoice: Invoice) -> Proposal:
        gap = abs(invoice.amount - statement.amount)
        return Proposal(
            invoice=invoice.number, status=invoice.status, due=invoice.amount, difference=gap
        )

    def rank(proposal: Proposal) -> tuple[Decimal, bool]:
        return proposal.difference, proposal.status != "unpaid"

    proposals = [proposal(invoice) for invoice in candidates]
    best = min(map(rank, proposals))
    equals = [proposal for proposal in proposals if rank(proposal) == best]
    sure = payer.confidence if len(equals) == 1 else min(payer.confidence, GUESS)
    return Finding(candidates=[Candidate(proposal, sure) for proposal in equals], model="rules")


def claim_invoice(proposal: Proposal) -> None:
    """Does nothing, so that its action can fail for one reason only: the claim is taken."""


def mark_paid(proposal: Proposal, idempotency_key: str) -> str:
    """Stands in for the accounting system."""
    return f"{proposal.invoice} is paid"


READ = """This is a line of a Japanese bank statement. Give its date, its amount in yen \
(10万円 is 100000) and the payer's name as it is written.
Line: {line}"""
IDENTIFY = """Which customer made this payment? Ignore legal forms such as 株式会社 and カ), and \
allow for aliases, abbreviations and other scripts. Give a null id if none did.
Payment: {statement}
Customers: {customers}"""
FAILED = "validation_failed"


def steps(model: "LanguageModel | None") -> list[Step]:
    """In no order: their types say what each needs and gives, and their costs which comes first."""
    clerk = SignOff(
        "type it in",
        options=(FAILED, "typed"),
        passing=("typed",),
        role="clerk",
        form=Statement,
        show=["line"],
        key="statement",
    )
    by_rules = [
        Step(parse_line),
        Step(clerk, cost=100, name="ask a clerk"),
        Step(same_name),
        Step(similar_name, cost=20),
        Step(list_invoices, key="candidates"),
        Step(propose),
    ]
    if model is None:
        return by_rules
    return [
        *by_rules,
        Step(model.agent("model_reads_line", Reading, READ), cost=10),
        Step(confirm_reading),
        Step(model.agent("model_names_payer", ReasonedPayer, IDENTIFY), cost=10, key="payer"),
    ]


checks = selector(
    "checks",
    Rule("no match", "proposal is None", FAILED, why="No invoice fits the payer"),
    Rule(
        "not open",
        "proposal.status != 'unpaid'",
        FAILED,
        why="The invoice is already paid or cancelled",
    ),
    sequence(
        "settle",
        Rule(
            "full match",
            "proposal.difference == 0 and proposal.confidence >= full_confidence",
            "reconciled",
            why="The amount is exact and the payer is known",
        ),
        # The books in a case may be stale. The claim holds across every run of the store.
        Action(
            "claim invoice",
            claim_invoice,
            idempotent=True,
            once_per="proposal.invoice",
            on_error=Decide(
                FAILED, "Another payment has settled the invoice", override=True, name="taken"
            ),
        ),
    ),
    Rule(
        "near match",
        "proposal.difference <= proposal.due * tolerance"
        " and proposal.confidence >= partial_confidence",
        "partially_reconciled",
        why="A small difference, such as a bank's fee, or a likely payer",
    ),
    Decide(FAILED, "The amount or the confidence is too far off", name="too far off"),
)


def build(model: "LanguageModel | None" = None) -> Flow:
    """The flow with rules alone, or with a language model for what the rules cannot read."""
    return Flow(
        "reconciliation",
        input=Payment,
        params={"tolerance": Decimal("0.01"), "full_confidence": 0.9, "partial_confidence": 0.7},
        root=sequence("reconcile", Plan("find the invoice", Proposal, *steps(model)), checks),
        on={"reconciled": Action("mark paid", mark_paid, idempotent=True)},
        guarantees=[
            Guarantee("mark paid", only_after="full match"),
            Guarantee("mark paid", only_after="claim invoice"),
        ],
    )


flow = build()

# Invented customers, and how their names reach the bank. The last of each is a little off.
SPELLINGS = {
    "株式会社XYZカンパニー": ("カ)XYZカンパニー", "XYZｶﾝﾊﾟﾆー", "XYZカンパニ"),
    "株式会社ミドリフーズ": ("ｶ)ﾐﾄﾞﾘﾌ-ｽﾞ", "㈱ミドリフーズ", "ミドリフード"),
    "アオバシステム株式会社": ("ｱｵﾊﾞｼｽﾃﾑ(ｶ", "アオバシステム", "アオバシステムズ"),
}


def cases(n: int, seed: int = 0) -> list[dict[str, Any]]:
    """Invented payments: most exact, some short by a fee, and a few repeated or unreadable."""
    random = Random(seed)
    customers = [{"id": f"C{i}", "name": name} for i, name in enumerate(SPELLINGS, 1)]

    def case(number: int) -> dict[str, Any]:
        customer, due = random.choice(customers), 10_000 * random.randint(5, 60)
        paid = due - random.choices((0, 500, due // 2), (80, 14, 6))[0]
        day = date(2024, 1, 1) + timedelta(random.randrange(366))
        dates = (f"{day}", f"{day:%Y/%m/%d}", f"{day.year}年{day.month}月{day.day}日")
        amounts = (
            f"{paid}",
            f"{paid:,}",
            f"{paid:,}円" if paid % 10_000 else f"{paid // 10_000}万円",
        )
        names = (customer["name"], *SPELLINGS[customer["name"]], "ヤマダ タロウ")
        parts = [random.choice(dates), random.choice(amounts)]
        parts += random.choices(names, (30, 30, 28, 8, 4))
        invoice = {"number": f"{seed}-{number:04}", "customer_id": customer["id"], "amount": due}
        invoice["status"] = "paid" if random.random() < 0.03 else "unpaid"
        line = " ".join(parts) if random.random() < 0.9 else " | ".join(reversed(parts))
        return {"line": line, "customers": customers, "invoices": [invoice]}

    made: list[dict[str, Any]] = []
    for number in range(1, n + 1):
        made.append(random.choice(made) if made and random.random() < 0.03 else case(number))
    return made


def play(engine: Engine, wait: Wait) -> None:
    """A clerk who can read a line whose columns are the wrong way round."""
    typed = parse_line(" ".join(reversed(wait.facts["line"].split(" | "))))
    reason = "The columns were reversed"
    engine.answer(wait.id, "typed", by="mei", roles=["clerk"], reason=reason, form=typed)
