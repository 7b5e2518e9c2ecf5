"""From the command line to flows and engines."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bt_decision import trees
from bt_decision.cli.modules import load_module, read_file
from bt_decision.cli.options import assignments
from bt_decision.errors import FlowError, InvalidInput, MissingCode, NoStore, did_you_mean

if TYPE_CHECKING:
    from bt_decision.engine import Engine
    from bt_decision.flow import Flow


_FILE = re.compile(r"(?P<path>.+?\.(?P<kind>py|json))(?::(?P<rest>.+))?", re.IGNORECASE)


def open_engine(
    store: str,
    flows: "Iterable[str | Flow] | None" = None,
    *,
    create: bool = False,
    lease: str = "30s",
    dry_run: bool = False,
) -> "Engine":
    """An engine with the code of these flows. Only `create` makes a store where there is none."""
    from bt_decision.engine import Engine

    loaded = [
        f for flow in flows or () for f in (load_flows(flow) if type(flow) is str else [flow])
    ]
    try:
        return Engine(store, *loaded, create=create, lease=lease, dry_run=dry_run)  # type: ignore[arg-type]
    except NoStore as error:
        raise NoStore(f"{error} Name one with --store, or make one with `btd run`.") from None


def load_flow(text: str, changes: Iterable[str] | None = None) -> "Flow":
    """The one flow that FLOW names, with the `changes` of --set made to its params."""
    flows = _named_flows(text)
    if len(flows) > 1 and "flow" not in flows:
        choices = ", ".join(f"{text}:{name}" for name in flows)
        raise FlowError(f"{text} has several flows. Name one of {choices}.")
    return with_changes(flows.get("flow") or next(iter(flows.values())), changes)


def with_changes(flow: "Flow", changes: Iterable[str] | None) -> "Flow":
    return flow.with_params(**read_params(flow, changes)) if changes else flow


def load_runnable(text: str, changes: Iterable[str] | None = None) -> "Flow":
    """A flow that has all its functions, which only a JSON flow can lack."""
    from bt_decision.flow.linking import calls_of

    flow = load_flow(text, changes)
    if lacking := [call.spec.name for call in calls_of(flow.program) if call.function is None]:
        raise MissingCode(
            f"{text} calls {lacking[0]}(), and JSON holds no code. Name the file or module that "
            f"has its functions: {text}:functions.py."
        )
    return flow


def load_flows(text: str) -> "list[Flow]":
    """Every flow that FLOW names: a file or module may hold several."""
    return list(_named_flows(text).values())


def is_code(text: str) -> bool:
    return ":" in text or text in trees.names() or bool(_FILE.fullmatch(text))


def find_flow(text: str, store: str) -> "Flow":
    """A FLOW or else, without its code, a stored flow: by its name or the start of its version."""
    if is_code(text):
        return load_flow(text)
    try:
        with open_engine(store) as engine:
            return engine.flow(text)
    except NoStore:
        if re.fullmatch("[0-9a-f]{4,}", text):
            raise
    return load_flow(text)


def flow_name(text: str) -> str:
    """A flow's name, given as such or by its file."""
    return load_flow(text).name if _FILE.fullmatch(text) else text


def read_params(flow: "Flow", changes: Iterable[str] | None) -> dict[str, Any]:
    """The values of --set, each of the type that its param has now."""
    from bt_decision.cli.values import value_like

    params = {}
    for name, text in assignments(changes).items():
        if name not in flow.params:
            hint = (
                did_you_mean(name, flow.params) or f" It has: {', '.join(flow.params) or 'none'}."
            )
            raise InvalidInput(f'Flow "{flow.name}" has no param "{name}".{hint}')
        params[name] = value_like(flow.params[name], text, f"--set {name}")
    return params


def _named_flows(text: str) -> "dict[str, Flow]":
    from bt_decision.flow import Flow

    file = _FILE.fullmatch(text)
    if file and file["kind"].lower() == "json":
        return {"flow": _json_flow(Path(file["path"]), file["rest"])}
    if text in trees.names():
        return {"flow": trees.load(text).flow}
    source, _, name = (file["path"], "", file["rest"]) if file else text.partition(":")
    if not file and not name:
        hint = did_you_mean(text, trees.names())
        if os.path.isfile(f"{text}.py"):
            hint = f' Did you mean "{text}.py"?'
        elif os.path.isfile(text):
            hint = " That file is no flow. If it holds cases, name the FLOW before it."
        raise FlowError(
            f'No ready-made tree is called "{text}".{hint} FLOW is file.py, file.py:name, '
            f"module:name, flow.json or one of: {', '.join(trees.names())}."
        )
    members = vars(load_module(source))
    flows = {key: value for key, value in members.items() if isinstance(value, Flow)}
    if name and name not in flows:
        # The flow's own name serves as well as its variable's.
        named = [flow for flow in flows.values() if flow.name == name]
        if len(set(named)) == 1:
            return {name: named[0]}
        hint = did_you_mean(name, flows) or f" Its flows: {', '.join(flows) or 'none'}."
        raise FlowError(f'{source} has no Flow called "{name}".{hint}')
    if not flows:
        raise FlowError(f"{source} has no Flow at its top level. Write `flow = Flow(...)` there.")
    if name:
        return {name: flows[name]}
    # An alias is no second flow. `flow` comes last, so that its code wins among namesakes.
    by_flow = {flows[key]: key for key in sorted(flows, key=lambda key: key == "flow")}
    return {key: flows[key] for key in sorted(by_flow.values(), key=lambda key: key == "flow")}


def _json_flow(path: Path, functions: str | None) -> "Flow":
    from enum import Enum

    from pydantic import BaseModel

    from bt_decision.flow import Flow

    members: dict[str, Any] = {}
    if functions:
        is_tree = functions in trees.names()
        members = vars(trees.load(functions) if is_tree else load_module(functions))
    types = [
        value
        for value in members.values()
        if isinstance(value, type)
        and issubclass(value, BaseModel | Enum)
        and value.__module__.partition(".")[0] not in ("pydantic", "enum")
    ]
    try:
        text = read_file(path).decode("utf-8-sig")
        flow = Flow.from_json(text)
        return Flow.from_json(text, _code_for(flow, members), types=types) if functions else flow
    except UnicodeError:
        raise FlowError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except FlowError as error:
        raise FlowError(f"{path}: {error}") from None


def _code_for(flow: "Flow", members: dict[str, Any]) -> dict[str, Any]:
    """A function's own name comes first: a module may hold anything under a node's name."""
    from py_trees.behaviour import Behaviour

    from bt_decision.flow.linking import calls_of

    code = {}
    for call in calls_of(flow.program):
        for name in (call.spec.name, call.node.name):
            found = members.get(name)
            if isinstance(found, Behaviour) if call.node.kind == "Leaf" else callable(found):
                code[name] = found
                break
    return code
