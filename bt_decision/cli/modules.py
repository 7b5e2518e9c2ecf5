"""Running the user's file or module, as `python` would."""

import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from types import ModuleType

from bt_decision.cli.output import reserved_stdout
from bt_decision.errors import BTError, FlowError, InvalidInput

_files: dict[tuple[Path, bytes], ModuleType] = {}


def read_file(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InvalidInput(f"{path}: {error.strerror}.") from None


def load_module(source: str) -> ModuleType:
    """Run a file, or import a module, with its neighbours importable as they are for `python`."""
    if not source.lower().endswith(".py"):
        if os.getcwd() not in sys.path:
            sys.path.insert(0, os.getcwd())
        with _blaming(source):
            return import_module(source)
    path, text = Path(source).resolve(), read_file(Path(source))
    if (path, text) not in _files:
        _prefer_neighbours(path.parent)
        name = path.stem if path.stem not in sys.modules else f"{path.stem}_{len(_files)}"
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = str(path)
        with _blaming(source):
            exec(compile(text, path, "exec"), vars(module))
        _files[path, text] = module
    return _files[path, text]


def _prefer_neighbours(folder: Path) -> None:
    """Two versions of a flow, in two folders, must each import their own neighbours."""
    earlier = {path.parent for path, _ in _files} - {folder}
    for name, module in list(sys.modules.items()) if earlier else ():
        top, file = name.partition(".")[0], Path(getattr(module, "__file__", None) or "")
        homes = (other / entry for other in earlier for entry in (top, f"{top}.py"))
        is_shadowed = (folder / top).is_dir() or (folder / f"{top}.py").exists()
        if is_shadowed and top != "bt_decision" and any(map(file.is_relative_to, homes)):
            del sys.modules[name]
    sys.path.insert(0, str(folder))


@contextmanager
def _blaming(source: str) -> Iterator[None]:
    """Report a failure in the user's module by its line."""
    try:
        with reserved_stdout():
            yield
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        own = [f for f in frames if f.name == "<module>" and "site-packages" not in f.filename]
        where = f"{own[-1].filename}, line {own[-1].lineno}" if own else source
        what = str(error) if isinstance(error, BTError) else f"{type(error).__name__}: {error}"
        raise FlowError(f"{where}: {what}") from error
