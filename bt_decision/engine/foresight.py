"""The calls that ask what recorded runs would have done otherwise."""

from bt_decision.engine.store import Store


class Foresight(Store):
    pass
