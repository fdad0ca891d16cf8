"""Reaches into the agent that runs in the tests' own process."""

import opprof
from opprof.instrument import loader


def agent_module(name):
    """Returns the running agent's module. An import of opprof.instrument gives an unused copy."""
    with opprof.profile(frameworks="none"):
        return loader.installed().module(name)
