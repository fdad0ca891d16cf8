"""Finds the commands in the manual, so that tests can run them."""

import re
import shlex
import sys

from tests.support.helpers import ROOT

README, API = ROOT / "README.md", ROOT / "docs" / "reference" / "api.md"
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
INFER = """
import sys, opprof
print("ready", flush=True)
sys.stdin.read()
for _ in range(20):
    with opprof.op("infer_op"): pass
"""


def blocks(page, language):
    return [code for tag, code in BLOCK.findall(page.read_text()) if tag == language]


def commands(page):
    lines = (line for block in blocks(page, "sh") for line in block.splitlines())
    split = (shlex.split(line.partition(" > ")[0], comments=True) for line in lines)
    return [words for words in split if words]


def readme_arguments(*, attaching):
    return [
        [sys.executable if word == "python" else word for word in arguments]
        for name, *arguments in commands(README)
        if name == "opprof" and ("--pid" in arguments) == attaching
    ]
