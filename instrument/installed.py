"""Finds the libraries in a folder other than site-packages, as `pip install --target` leaves them.

Both the agent and the viewer use this, so that they agree on which code is the user's own.
"""

import os

_SCRIPTS = "../../bin/"  # pip moves them to a folder `bin` within the target
_MAX_RECORD_BYTES = 16 << 20


def installed_by(dist_info: str) -> set[str]:
    """Returns what a distribution has put beside its .dist-info: "package/", "module.py", "bin/x".

    The RECORD of an editable install lists none of the project's sources, so they stay the user's.
    """
    found = set()
    for line in _record(f"{dist_info}/RECORD").splitlines():
        path = line.rsplit(",", 2)[0].strip('"')
        if path.startswith(_SCRIPTS):
            found.add(path.removeprefix("../../"))
        elif path.endswith(".py") and not path.startswith((".", "/")):
            found.add("".join(path.partition("/")[:2]))
    return found


def _record(path: str) -> str:
    try:
        if not os.path.isfile(path):  # opening a pipe would block
            return ""
        with open(path, "rb") as file:
            return os.fsdecode(file.read(_MAX_RECORD_BYTES))
    except OSError:
        return ""
