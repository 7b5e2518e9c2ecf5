"""Outlines: a box with two ends, such as a pointed one and a round one."""

from bt_decision.visualize.scene import Move, Rect

END_DEPTH = 12
# How far a quarter circle's handles lie from the corner, as a share of the radius.
_HANDLE = 0.448


def _end(name: str, h: float) -> list[Move]:
    """A right end from top to bottom, with x measured from the right edge."""
    d = min(END_DEPTH, h * 0.4)
    if name in ("soft", "round"):
        r = min(h / 2, 26) if name == "round" else min(h / 4, 8)
        k = r * _HANDLE
        return [(-r, 0), (-k, 0, 0, k, 0, r), (0, h - r), (0, h - k, -k, h, -r, h)]
    ends: dict[str, list[Move]] = {
        "point": [(-d, 0), (0, h / 2), (-d, h)],
        "notch": [(0, 0), (-d, h / 2), (0, h)],
        "cut": [(-d * 0.8, 0), (0, d * 0.8), (0, h - d * 0.8), (-d * 0.8, h)],
        "rise": [(0, 0), (-d, h)],
        "fall": [(-d, 0), (0, h)],
        "fold": [(-d, 0), (0, d), (0, h)],
        "tab": [(0, 0), (0, h + d / 2), (-2.5 * d, h + d / 2), (-3 * d, h)],
    }
    return ends.get(name, [(0, 0), (0, h)])


def outline(rect: Rect, ends: tuple[str, str] = ("flat", "flat")) -> tuple[Move, ...]:
    """Clockwise from the middle of the top. A left end is a right end turned half round."""

    def placed(name: str, x: float, y: float, sign: int) -> list[Move]:
        return [
            tuple((y if index % 2 else x) + sign * n for index, n in enumerate(move))
            for move in _end(name, rect.height)
        ]

    right, left = placed(ends[1], rect.right, rect.y, 1), placed(ends[0], rect.x, rect.bottom, -1)
    return ((rect.x + rect.width / 2, rect.y), *right, *left)


def inner_bars(rect: Rect, ends: tuple[str, str]) -> list[tuple[Move, ...]]:
    inset = min(6, rect.width / 7)
    places = zip(ends, (rect.x + inset, rect.right - inset), strict=True)
    return [((x, rect.y), (x, rect.bottom)) for end, x in places if end == "bar"]


def disc(x: float, y: float, radius: float) -> tuple[Move, ...]:
    return outline(Rect(x, y, 0, 0).grown(radius), ("round", "round"))
