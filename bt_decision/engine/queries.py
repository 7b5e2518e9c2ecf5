"""The calls that ask the ledger."""

from bt_decision.engine.store import Store


class Queries(Store):
    pass
