"""Prints "clean" unless the unused space of a SQLite file's table pages holds old text.

`secure_delete` zeroes what is deleted, but not the copy that a row can leave behind when SQLite
moves it to balance its pages. This runs as a program of its own, since a process that opens and
closes the file loses SQLite's locks on it. The layout is that of sqlite.org/fileformat2.html.
"""

import re
import struct
import sys

_TABLE_LEAF = 0x0D
_LEAF_HEADER_BYTES = 8
# Payloads and snapshots are JSON. Old cell pointers, which also linger there, have a low byte.
_TEXT = re.compile(rb"[\x20-\xff]{2}")


def has_residue(path: str) -> bool:
    with open(path, "rb") as file:
        (size,) = struct.unpack_from(">H", file.read(18), 16)
        size = 65_536 if size == 1 else size
        file.seek(size)  # The first page holds the schema.
        while page := file.read(size):
            if page[0] == _TABLE_LEAF:
                cells, content = struct.unpack_from(">HH", page, 3)
                if _TEXT.search(page, _LEAF_HEADER_BYTES + 2 * cells, content or size):
                    return True
    return False


if __name__ == "__main__":
    print("residue" if has_residue(sys.argv[1]) else "clean")
