"""Publishing: three directors judge a post first, and a stale rule asks before it rejects.

Routine counting runs side by side. Each judgement is recorded with its reason, its criteria and
the options that lost. The rule "three numbers" has expired on purpose: `revised` replaces it.
"""

import re
from random import Random
from typing import Any

from pydantic import BaseModel, Field

from bt_decision import Change, Engine, Flow, Wait
from bt_decision.nodes import (
    Action,
    Alternative,
    Decide,
    Director,
    Judge,
    Judgement,
    Rule,
    Signal,
    Skill,
    parallel,
    selector,
    sequence,
)

blog_director = Director("blog-director", accountable="Mika")
editor_in_chief = Director("editor-in-chief", accountable="Ren")
seo_director = Director("seo-director", accountable="Sora")

TECH = r"\b(?:api|architecture|cache|code|database|design|latency|quer)|実装|設計|コード"
CASE = r"\b(?:client|customer|rollout|their team)|導入|事例|顧客"
HYPE = r"\b(?:revolutionary|game-changing|mind-blowing|guaranteed)|!!|革命的|絶対"
LONGEST_TITLE, LONGEST_DESCRIPTION = 60, 160

TRACKS = [
    Alternative(option="tech", pros=["Reaches engineers"], cons=["Needs evidence in numbers"]),
    Alternative(option="case", pros=["Reaches buyers"], cons=["Leaves out how it works"]),
    Alternative(option="mixed", pros=["Reaches both"], cons=["Is less sharp for either"]),
]
TONES = [
    Alternative(option="fits", pros=["No delay"], cons=["A slip goes out under our name"]),
    Alternative(option="rewrite", pros=["Keeps readers' trust"], cons=["Costs another round"]),
]
LISTINGS = [
    Alternative(option="ready", pros=["No delay"], cons=["A weak listing is seldom mended"]),
    Alternative(option="rework", pros=["More readers find it"], cons=["Costs another round"]),
]


class Post(BaseModel):
    title: str = Field(min_length=1)
    description: str
    keyword: str = Field(min_length=1)
    body: str = Field(min_length=1)
    is_concept: bool = Field(False, description="It argues an idea and reports no measurements.")
    confidential_names: list[str] = Field([], description="Names that must not be printed.")


def count_numbers(body: str) -> int:
    """Figures such as 40, 1,200 and 3.5. The digits of a name such as S3 or p99 are not one."""
    return len(re.findall(r"(?<![A-Za-z\d])\d+(?:[.,]\d+)*", body))


def find_hype(title: str, body: str) -> list[str]:
    return sorted(set(re.findall(HYPE, f"{title}\n{body}".casefold())))


def judgement(choice: str, reason: str, among: list[Alternative], *criteria: str) -> Judgement:
    others = [alternative for alternative in among if alternative.option != choice]
    return Judgement(choice=choice, reason=reason, criteria=list(criteria), alternatives=others)


def choose_track(body: str) -> Judgement:
    tech, case = (len(re.findall(cues, body.casefold())) for cues in (TECH, CASE))
    track = "tech" if tech > 2 * case else "case" if case > 2 * tech else "mixed"
    reason = f"Technical terms: {tech}. Terms about customers: {case}"
    return judgement(track, reason, TRACKS, "a track needs over twice the other's terms")


def judge_tone(
    title: str, description: str, body: str, hype: list[str], confidential_names: list[str]
) -> Judgement:
    text = f"{title}\n{description}\n{body}".casefold()
    faults = [f'"{word}" oversells to expert readers' for word in hype]
    faults += [f"{name} may not be named" for name in confidential_names if name.casefold() in text]
    reason = "; ".join(faults) or "It is plain enough for expert readers and gives away no name"
    return judgement("rewrite" if faults else "fits", reason, TONES, "readers", "tone", "names")


def judge_listing(title: str, description: str, keyword: str) -> Judgement:
    advice = {
        f'Put "{keyword}" in the title': keyword.casefold() not in title.casefold(),
        f"Cut the title to {LONGEST_TITLE} characters": len(title) > LONGEST_TITLE,
        "Write a description": not description.strip(),
        f"Cut the description to {LONGEST_DESCRIPTION}": len(description) > LONGEST_DESCRIPTION,
    }
    due = [text for text, applies in advice.items() if applies]
    reason = "; ".join(due) or f'The title has "{keyword}", and it and the description fit'
    criteria = ("keyword", "title", "description")
    return judgement("rework" if due else "ready", reason, LISTINGS, *criteria)


def publish(title: str, track: str) -> str:
    """Stands in for the site. It gives the post's address."""
    return "/".join(("", track, "-".join(re.findall(r"\w+", title.casefold()))))


def build(evidence: Rule, change: Change) -> Flow:
    """The flow around a rule that says how much evidence a post needs."""
    return Flow(
        "editorial",
        input=Post,
        params={"min_numbers": 3},
        root=sequence(
            "edit",
            parallel("routine", Signal("numbers", count_numbers), Signal("hype", find_hype)),
            sequence(
                "directors",
                Judge("track", blog_director, choose_track, version="1"),
                Judge("tone", editor_in_chief, judge_tone, version="1"),
                Judge("listing", seo_director, judge_listing, version="1"),
            ),
            selector(
                "policy",
                Rule(
                    "sent back",
                    "tone == 'rewrite' or listing == 'rework'",
                    "revise",
                    why="A director asks for changes",
                    how="Give the author each director's reason",
                    owner=editor_in_chief.name,
                ),
                evidence,
                Decide("publish"),
            ),
        ),
        on={
            # A Skill is a guarantee too: no path reaches it before all three have judged.
            "publish": Skill(
                "blog-publish",
                Action("put online", publish, idempotent=True),
                directors=[blog_director, editor_in_chief, seo_director],
            )
        },
        change=change,
    )


flow = build(
    Rule(
        "three numbers",
        "track == 'tech' and numbers < min_numbers",
        "reject",
        why="A technical claim needs measurements behind it",
        how="Count the figures in the body of a post on the tech track",
        owner=blog_director.name,
        role="editor",
        valid_until="2026-08-31",
    ),
    Change(
        background="Why a post went out was scattered over several agents' logs",
        impact="Every post waits for three judgements, which are kept in one run",
        alternatives="Agents that publish by themselves: faster, but hard to audit",
    ),
)


def revised() -> Flow:
    """The next version, in which a concept post may argue without numbers."""
    return build(
        Rule(
            "three numbers",
            "track == 'tech' and numbers < min_numbers and not is_concept",
            "reject",
            why="A technical claim needs measurements behind it; an idea does not",
            how="Count the figures in the body of a tech post, unless it is a concept post",
            owner=blog_director.name,
            role="editor",
            valid_until="2027-08-31",
        ),
        Change(
            background="The rule would reject concept posts, which we now want",
            impact="Concept posts on the tech track are published without numbers",
            alternatives="Dropping the rule, which would let unmeasured claims through",
        ),
    )


TOPICS = ("caching", "search", "billing", "logging", "backups")
OPENINGS = {
    "tech": "We changed the design of our {} code and its database queries.",
    "case": "A customer tells how the {} rollout went for their team.",
    "mixed": "A client asked for faster {}, so we added a cache.",
}
FIGURES = ("It took {} days.", "Errors fell by {}%.", "It runs on {} servers.", "We save {} hours.")


def cases(n: int, seed: int = 0) -> list[dict[str, Any]]:
    """Invented posts of a few sentences. Some oversell, name a client or lack their keyword."""
    random = Random(seed)

    def case() -> dict[str, Any]:
        topic, is_concept = random.choice(TOPICS), random.random() < 0.2
        figures = random.sample(FIGURES, 0 if is_concept else random.choice((2, 3, 3, 4, 4)))
        body = random.choices(list(OPENINGS.values()), (5, 3, 2))[0].format(topic)
        body += "".join(f" {figure.format(random.randint(2, 60))}" for figure in figures)
        body += random.choices(("", " It is revolutionary.", " Acme agrees."), (88, 7, 5))[0]
        return {
            "title": f"What we learned about {topic if random.random() < 0.93 else 'it all'}",
            "description": f"Notes on {topic}.",
            "keyword": topic,
            "body": body,
            "is_concept": is_concept,
            "confidential_names": ["Acme"],
        }

    return [case() for _ in range(n)]


def play(engine: Engine, wait: Wait) -> None:
    """An editor who knows that concept posts no longer need numbers, and tells the rule so."""
    if engine.get(wait.run_id).blackboard["is_concept"]:
        reason = "A concept post may be qualitative"
        engine.answer(wait.id, "skip", by="mika", roles=["editor"], reason=reason)
        engine.feedback(wait.run_id, by="mika", text=reason, rule="three numbers")
    else:
        reason = "It claims results, so it must show them"
        engine.answer(wait.id, "apply", by="mika", roles=["editor"], reason=reason)
