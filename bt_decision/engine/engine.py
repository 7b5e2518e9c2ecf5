"""The Engine: one facade over a store. Each base class holds one group of its calls."""

from bt_decision.engine.deciding import Deciding
from bt_decision.engine.evidence import Evidence
from bt_decision.engine.explaining import Explaining
from bt_decision.engine.foresight import Foresight
from bt_decision.engine.inbox import Inbox
from bt_decision.engine.operations import Operations
from bt_decision.engine.queries import Queries
from bt_decision.engine.remembering import Remembering
from bt_decision.engine.versions import Versions


class Engine(
    Deciding, Inbox, Operations, Versions, Queries, Explaining, Evidence, Foresight, Remembering
):
    """Runs flows durably on a store. It is thread-safe, and processes can share a store."""
