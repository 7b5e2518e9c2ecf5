"""The shell around the step: the clock, users' functions, commits, and retries on conflict."""

from bt_decision.engine.aio import AsyncEngine
from bt_decision.engine.engine import Engine
from bt_decision.engine.worker import Worker

__all__ = ["AsyncEngine", "Engine", "Worker"]
