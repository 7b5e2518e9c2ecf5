"""What outcomes cost, given the true ones."""

from collections.abc import Collection, Mapping
from math import isfinite
from typing import Any

from bt_decision.analysis.simulation.batches import label_text
from bt_decision.analysis.simulation.models import is_amount
from bt_decision.errors import InvalidInput, did_you_mean

# The cost of each (outcome, label). Pairs that are left out cost nothing.
CostTable = Mapping[tuple[str, Any], float]
_FORM = 'costs maps (outcome, label) to a number, as {("approve", "reject"): 5} does.'


class Costs:
    """Without a table, each outcome that differs from its label costs 1."""

    def __init__(self, outcomes: Collection[str], table: CostTable | None, review: float) -> None:
        self.outcomes, self.review = outcomes, review
        if not is_amount(review):
            raise InvalidInput(f"review_cost must be a number from 0 up, not {review!r:.40}.")
        if not isinstance(table, Mapping | None):
            raise InvalidInput(f"{_FORM} It is {table!r:.60}.")
        self.table: dict[tuple[str, str], float] = {}
        for pair, cost in (table or {}).items():
            is_number = isinstance(cost, int | float) and isfinite(cost)
            if not (isinstance(pair, tuple) and len(pair) == 2 and is_number):
                raise InvalidInput(f"{_FORM} It has {pair!r:.60}: {cost!r:.60}.")
            if pair[0] not in outcomes:
                raise InvalidInput(
                    f'costs names the outcome "{pair[0]}", which the flow never gives.'
                    f"{did_you_mean(str(pair[0]), outcomes)}"
                )
            self.table[pair[0], label_text(pair[1]) or ""] = cost

    def of(self, outcome: str, label: str) -> float:
        return self.table.get((outcome, label), 0) if self.table else int(outcome != label)

    def worst(self, label: str) -> float:
        return max((self.of(outcome, label) for outcome in self.outcomes), default=0)

    def require_used(self, labels: Collection[str]) -> None:
        """A misspelt label in the table would make that mistake free."""
        known = {*self.outcomes, *labels}
        for _, label in self.table:
            if labels and label not in known and (hint := did_you_mean(label, known)):
                raise InvalidInput(f'costs names the label "{label}", which no case has.{hint}')

    def require_known(self, labels: Collection[str]) -> None:
        """Labels spelt another way than the costs would give a cost that means nothing."""
        known = {*self.outcomes, *(label for _, label in self.table)}
        if unknown := sorted({*labels} - known):
            raise InvalidInput(
                f"The labels {', '.join(map(repr, unknown[:5]))} are not outcomes of the flow "
                f"({', '.join(self.outcomes)}). Spell them so (--map), or name them in the costs."
            )
