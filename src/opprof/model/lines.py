"""What a line is called where people read it. Elsewhere a line is "PATH:LINE"."""

from __future__ import annotations

import re

# IPython's own name for a cell. sampler/cells.py gives a Jupyter kernel's cells such names too.
_CELL = re.compile(r"<ipython-input-(\d+)-[^/]*>")


def cell_path(number: int, digest: str) -> str:
    return f"<ipython-input-{number}-{digest}>"


def is_cell(path: str) -> bool:
    return bool(_CELL.fullmatch(path))


def file_label(path: str) -> str:
    """Returns the likes of "train.py" or "Cell 2"."""
    cell = _CELL.fullmatch(path)
    return f"Cell {cell[1]}" if cell else path.rpartition("/")[2]


def line_label(site: str) -> str:
    """Returns the likes of "train.py:41" or "Cell 2, line 3"."""
    path, _, number = site.rpartition(":")
    return f"{file_label(path)}, line {number}" if is_cell(path) else site.rpartition("/")[2]
