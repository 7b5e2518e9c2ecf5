"""How much work a search may do before it gives up."""

from bt_decision.errors import InvalidInput

DEFAULT_BUDGET = 100_000


class Undecided(Exception):
    """The search cannot be completed. The message says why."""


class Budget:
    """One unit is one branch of a tick tried. Reasoning about facts costs fractions of one."""

    def __init__(self, units: int, within: "Budget | None" = None) -> None:
        if type(units) is not int or units < 1:
            raise InvalidInput(f"budget must be a whole number above 0, not {units!r:.40}.")
        self.units, self.within, self.spent = units, within, 0.0

    def spend(self, units: float) -> None:
        self.spent += units
        if self.within:
            self.within.spend(units)
        if self.spent > self.units:
            raise Undecided(f"the search used up its budget of {self.units:,}")
