"""Starts the agent in a process that opprof launched."""

import os

from . import _native, agent
from .viewer import Viewer


def start() -> None:
    if _native.active_segment() is not None and not agent.is_on():
        return  # a subinterpreter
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
    )
    agent.serve(viewer, options)
