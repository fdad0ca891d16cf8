"""A Jupyter kernel's cells under `opprof record`, which can read none of them from a file."""

from tests.support.helpers import python

SHELL = """
from IPython.core.interactiveshell import InteractiveShell
from ipykernel.compiler import XCachingCompiler
shell = InteractiveShell.instance(compiler_class=XCachingCompiler)
for cell in ("import opprof", "def f():\\n    with opprof.op('a'): pass", "f()"):
    shell.run_cell(cell, store_history=True)
"""


def test_a_line_has_its_cell_and_text(record, tmp_path):
    profile = record(python(SHELL), env={"IPYTHONDIR": str(tmp_path)}).profile
    [site] = profile.sites.values()
    assert (site.label, site.source) == ("Cell 2, line 2", "with opprof.op('a'): pass")
