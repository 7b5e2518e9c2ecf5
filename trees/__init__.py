"""Ready-made flows. Each module of this package is one, found by its name and imported on demand.

| A module has | Meaning |
|---|---|
| a docstring | Its first line describes the tree in `btd demo --list`. |
| `flow` | The Flow. Its name is the module's name. |
| `cases(n, seed=0)` | `n` generated cases, as dicts: the same ones for the same seed. |
| `play(engine, wait)` | Optional. Acts as the people and outside services in `btd demo`. |

The demo starts most cases some weeks in the past and hands each open wait to `play`, once. `play`
ends it through the engine (`answer`, `complete`, `send`, `provide`), with as many answers as a
quorum needs, or leaves it open by doing nothing. The waits that this opens are handed over in turn.
Once nothing moves, the clock jumps to the next timer, so sleeps, back-offs and expiries happen too.
The last fifth of the cases start now, and their gates stay open for the user. Without `play`, gates
get their first option. Tasks that have a `worker=` function are served by a Worker.
"""

from importlib import import_module
from pkgutil import iter_modules
from types import ModuleType

from bt_decision.errors import InvalidInput, did_you_mean

__all__ = ["load", "names"]


def names() -> list[str]:
    """The ready-made trees. Listing them imports none."""
    return sorted(module.name for module in iter_modules(__path__) if module.name[0] != "_")


def load(name: str) -> ModuleType:
    """The module of a ready-made tree."""
    if name not in names():
        hint = did_you_mean(name, names()) or f" There are: {', '.join(names())}."
        raise InvalidInput(f'No ready-made tree is called "{name}".{hint}')
    return import_module(f"{__name__}.{name}")
