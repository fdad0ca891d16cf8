"""Samples a process's Python stacks with py-spy, and mixes them with its ops."""

from opprof.sampler.stacks.sampler import StackSampler

__all__ = ["StackSampler"]
