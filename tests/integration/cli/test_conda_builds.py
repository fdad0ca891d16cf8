"""conda's Pythons are built for an old C library, and lack some of the standard library's names."""

import opprof
from tests.support.helpers import calls, python, run

OPPROF_WITHOUT_THEM = """
import fcntl, os, re, sys
for module in (fcntl, os):
    for name in list(filter(re.compile("SEAL|memfd|pidfd").search, vars(module))):
        delattr(module, name)
from opprof.cli import main
sys.exit(main())
"""


def test_recording_needs_none_of_them(snapshot):
    program = python("import opprof\nwith opprof.op('a'): pass")
    result = run(python(OPPROF_WITHOUT_THEM, "record", "-o", snapshot, "--", *program))
    assert calls(opprof.load(snapshot)) == {"a": 1}, result.stderr
