"""Starts the agent in a process that opprof launched."""

import os

from .. import agent
from ..connection import Viewer

_has_started = False


def start() -> None:
    """Does nothing in a subinterpreter, or for the outer of two opprofs."""
    global _has_started
    if _has_started or agent.is_another_on():
        return
    _has_started = True
    viewer = Viewer(os.environ["OPPROF_VIEWER"])
    nested, warmup_ns = os.environ["OPPROF_NESTED"] == "1", int(os.environ["OPPROF_WARMUP_NS"])
    options = agent.Options(
        nested=nested,
        warmup_ns=warmup_ns,
        launcher=viewer,
        gpu=os.environ["OPPROF_GPU"] == "1",
        sites=os.environ["OPPROF_SITES"] == "1",
        shapes=os.environ["OPPROF_SHAPES"] == "1",
        memory=os.environ["OPPROF_MEMORY"] == "1",
        stacks=os.environ["OPPROF_STACKS"] == "1",
        frameworks=tuple(os.environ["OPPROF_FRAMEWORKS"].split(",")),
        viewers_packages=os.environ["OPPROF_PACKAGES"],
        ignore_ulimit_v=os.environ.get("OPPROF_IGNORE_ULIMIT_V") == "1",
    )
    agent.serve(viewer, options)
