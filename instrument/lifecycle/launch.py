"""Starts the agent in a process that opprof launched."""

import marshal
import os

from .. import agent
from ..connection import Viewer
from ..options import Options

_has_started = False


def start() -> None:
    """Starts the agent, except in a subinterpreter or for the outer of two opprofs."""
    global _has_started
    if _has_started or agent.is_another_on():
        return
    _has_started = True
    options = Options(**marshal.loads(bytes.fromhex(os.environ["OPPROF_OPTIONS"])))
    agent.serve(Viewer(os.environ["OPPROF_VIEWER"]), options, is_launcher=True)
