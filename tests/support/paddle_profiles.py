"""Runs the Paddle example under paddle.profiler and under opprof."""

import json
import re
from functools import cache

from tests.support.helpers import program_command, run

MODES = ("dynamic", "train", "static", "to_static", "predictor", "predictor_without_onednn")


@cache
def figures(mode):
    # paddle.profiler can crash on its own: it adds each thread to a list that has no lock.
    for _ in range(3):
        result = run(program_command("paddle_modes", mode))
        if "opprof begins" in result.stdout:
            break
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout.splitlines()[-1])


def common_name(event):
    name = re.sub(r"^(pd_op\.|onednn_op\.|Global_)| dygraph$", "", event)
    if node := re.fullmatch(r"(.*Grad)Node(Final)?", name):
        return re.sub("(?<=.)(?=[A-Z])", "_", node[1]).lower()
    return name
