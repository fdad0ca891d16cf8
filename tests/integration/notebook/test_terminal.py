"""IPython in a terminal, whose cells are read from standard input."""

import re
import sys

from tests.support.helpers import run

SESSION = """\
import opprof, sys; print("cheap:", not {"numpy", "opprof.notebook"} & sys.modules.keys())
%load_ext opprof
import numpy
def f(x): return numpy.sin(x)

%%opprof profile
f(1.0);


[(each.label, each.source) for each in profile.sites.values()]
%reload_ext opprof
get_ipython().run_cell_magic("opprof", "-q called", "f(1.0); f(2.0); y = 3")
called.ops["numpy.sin"].calls, y
%unload_ext opprof
%%opprof
f(1.0)


from IPython.core.compilerop import CachingCompiler; type(vars(CachingCompiler)["cache"])
"""


def test_a_session(tmp_path):
    command = [sys.executable, "-m", "IPython", "--simple-prompt", "--HistoryManager.enabled=False"]
    result = run(command, input=SESSION, env={"IPYTHONDIR": str(tmp_path)})
    assert "cheap: True" in result.stdout
    assert re.search(r"Op +Calls .*\nnumpy\.sin +1 .* Cell 4, line 1\n", result.stdout)
    assert "[('Cell 4, line 1', 'def f(x): return numpy.sin(x)')]" in result.stdout
    assert ": (2, 3)\n" in result.stdout
    assert "`%%opprof` not found" in result.stderr
    assert ": function\n" in result.stdout  # the agent's hook is out again
