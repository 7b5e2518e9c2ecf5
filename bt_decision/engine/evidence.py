"""The calls that read the record."""

from bt_decision.engine.store import Store


class Evidence(Store):
    pass
