"""The calls that ask the ledger."""

from bt_decision.engine.store import Store
from bt_decision.ledger import Result
from bt_decision.ledger.result import Params


class Queries(Store):
    def sql(self, query: str, params: Params = None) -> Result:
        """Ask the ledger, once it has caught up. `params` fill in each ? or $name."""
        return self._ledger.sql(query, params)
