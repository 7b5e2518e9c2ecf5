"""The calls about rules, the changes to a flow, and what people have written."""

from bt_decision.analysis import memory
from bt_decision.core.state import RunState
from bt_decision.core.times import Duration, duration_micros
from bt_decision.engine.arguments import count, identifier, prose
from bt_decision.engine.runner import Cause
from bt_decision.engine.store import Store
from bt_decision.errors import Conflict, InvalidInput, UnknownFlow, did_you_mean


class Remembering(Store):
    def rules(self, flow: str | None = None, soon: Duration = "30d") -> list[memory.RuleUse]:
        """The rules of each flow that the engine was given, or else of its newest stored version.

        One that expires within `soon` is "expiring".
        """
        catalog = self._runner.catalog
        flows = {version.flow: catalog.version(version.version) for version in self.log()[::-1]}
        flows |= {given.name: given for given in catalog.given.values()}
        if flow is not None and flow not in flows:
            raise UnknownFlow(f'No flow is called "{flow}".{did_you_mean(str(flow), flows)}')
        chosen = [one for name, one in flows.items() if flow in (None, name)]
        return memory.rule_uses(self._ledger, chosen, self._runner.now(), duration_micros(soon))

    def log(self, flow: str | None = None) -> list[memory.Version]:
        """The stored versions, newest first, each with its reason and its differences."""
        versions = memory.versions_of(self._ledger, self._runner.catalog.version, flow)
        if flow is not None and not versions:
            self.flow(flow)  # Refuses a name that no flow has.
        return versions

    def search(self, words: str, limit: int | None = 50) -> list[memory.Hit]:
        """Rules and changes, then reasons and judgements, that hold all the words."""
        versions = [(one, self._runner.catalog.version(one.version)) for one in self.log()]
        return memory.search(self._ledger, versions, words, count(limit))

    def feedback(
        self, run_id: str, by: str, text: str | None = None, rule: str | None = None
    ) -> str:
        """Keep a reviewer's correction as feedback on a rule. Returns the rule's name.

        By default it goes to the last rule that decided in the run, and its text is the reason that
        the reviewer gave for deciding otherwise.
        """
        by = identifier(by, "by")
        made = [event for event in self.events(run_id) if event.type == "decision.made"]
        program = self._runner.load(run_id).program
        rules = {node.path for node in program.nodes if node.kind == "Rule"}
        decided = [event.path for event in made if event.path in rules]
        if rule is None and not decided:
            raise InvalidInput(
                f'No rule decided in run "{run_id}". Name the rule, with rule= or --rule.'
            )
        node = program.find(rule or decided[-1] or "")
        if node.kind != "Rule":
            raise InvalidInput(f"{node.title} is not a Rule.")
        if text is None:
            said = [e.payload for e in made if "by" in e.payload]
            text = next(
                (p.get("reason") for p in said[::-1] if p["outcome"] != node.spec.outcome), None
            )
        if text is None or not prose(text, "Feedback").strip():
            raise InvalidInput(f"Nobody gave a reason for overriding {node.title}. Give the text.")
        given = {"slot": node.slot, "by": by, "text": prose(text, "Feedback")}

        def prepare(run: RunState) -> Cause | None:
            if run.erased or run.program.version != program.version:
                raise Conflict(f'Run "{run_id}" has been erased or migrated.')
            earlier = (e.payload for e in self.events(run_id) if e.type == "rule.feedback")
            return None if given in earlier else ("feedback", given)

        self._runner.apply(run_id, prepare)
        return node.name
