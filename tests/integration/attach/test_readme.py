"""The one command of the README that needs this folder's permission to attach."""

import re
import subprocess

from tests.support.docs import INFER, readme_arguments
from tests.support.helpers import OPPROF, python


def test_the_readmes_attach_command_runs():
    [arguments] = readme_arguments(attaching=True)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(python(INFER), stdin=subprocess.PIPE, **pipes) as program:
        assert program.stdout.readline() == "ready\n"
        arguments[arguments.index("--pid") + 1] = str(program.pid)
        with subprocess.Popen([*OPPROF, *arguments], **pipes) as viewer:
            try:
                assert "attached" in next(line for line in viewer.stderr if "waiting" not in line)
            finally:
                program.stdin.close()
            assert re.search(r"^infer_op +20 ", viewer.stdout.read(), re.MULTILINE)
    assert viewer.returncode == program.returncode == 0
