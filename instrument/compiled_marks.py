"""Lets torch.compile trace through marks, which then do nothing.

A mark is a C type, at which Dynamo would break the graph. So once the program has imported Dynamo,
it is given Python code to trace in their place. This holds whether or not anything is recording,
so that opprof never changes what is compiled.
"""

import sys

from . import _native
from .lifecycle.import_watch import ImportWatch


def _substitute_marks(_: str) -> None:
    """This runs within the program's import, and so must not raise."""
    watch.uninstall()
    if substitute := getattr(sys.modules["torch._dynamo"], "substitute_in_graph", None):
        # Dynamo can resume within this one after a graph break, and not within a class of ours.
        from contextlib import nullcontext

        for mark in (_native.op, _native.phase, _native.range, _native.step):

            def idle_mark(name: str = "step") -> object:
                return nullcontext()

            substitute(mark, skip_signature_check=True, is_embedded_type=True)(idle_mark)
        substitute(_native.shapes, skip_signature_check=True)(lambda *inputs: None)


watch = ImportWatch(("torch._dynamo",), _substitute_marks)
