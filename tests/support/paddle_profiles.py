"""Runs the Paddle example under paddle.profiler and under opprof."""

import json
import re
import tempfile
from functools import cache
from pathlib import Path

from tests.support.helpers import program_command, run

MODES = ("dynamic", "train", "static", "to_static", "predictor", "predictor_without_onednn")
TRACED_MODES = ("train", "static", "predictor")


def figures(mode):
    return _run(mode)[0]


def trace(mode):
    """The path of paddle.profiler's trace of the run under both profilers."""
    return Path(_run(mode)[1].name)


@cache
def _run(mode):
    file = tempfile.NamedTemporaryFile(suffix=".json")  # noqa: SIM115 (it lasts as long as the cache)
    paths = [file.name] if mode in TRACED_MODES else []
    # paddle.profiler can crash on its own: it adds each thread to a list that has no lock.
    for _ in range(3):
        result = run(program_command("paddle_modes", mode, *paths))
        if "opprof begins" in result.stdout:
            break
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout.splitlines()[-1]), file


def common_name(event):
    name = re.sub(r"^(pd_op\.|onednn_op\.|Global_)| dygraph$", "", event)
    if node := re.fullmatch(r"(.*Grad)Node(Final)?", name):
        return re.sub("(?<=.)(?=[A-Z])", "_", node[1]).lower()
    return name
