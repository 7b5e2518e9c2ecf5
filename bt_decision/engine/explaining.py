"""The calls that say why a run went as it did."""

from bt_decision.engine.store import Store


class Explaining(Store):
    pass
