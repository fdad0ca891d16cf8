"""The fields of CUPTI's records that the collector reads lie alike in every supported version."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.gpu.building import WHEEL
from tests.support.helpers import ROOT

# The name for each record in cuda/cupti/structs.h, and CUPTI's without its number.
RECORDS = {
    "Kernel": "Kernel",
    "Copy": "Memcpy",
    "PeerCopy": "MemcpyPtoP",
    "Memset": "Memset",
    "Memory": "Memory",
    "Call": "API",
}


@pytest.mark.parametrize(("age", "version"), [("oldest", 18), ("newest", 130501)])
def test_offsets(age, version):
    found = list(Path(sys.prefix, "cupti-headers", age).glob("nvidia/*/include/cupti_activity.h"))
    assert found, "scripts/tools/install_cupti_headers fetches them"
    folder, text = found[0].parent, found[0].read_text(errors="replace")
    source = f"#include <cupti_activity.h>\nstatic_assert(CUPTI_API_VERSION == {version});\n"
    source = "#include <cupti_version.h>\n" + source
    for ours, theirs in RECORDS.items():
        numbers = re.findall(rf"}} CUpti_Activity{theirs}(\d*);", text)
        newest = max(numbers, key=lambda number: int(number or 0))
        source += f"using {ours} = CUpti_Activity{theirs}{newest};\n"
    source += '#define OPPROF_TEST_NAMES_THE_RECORDS\n#include "cuda/cupti/structs.h"\n'
    includes = [*folder.parent.parent.glob("*/include"), WHEEL / "include"]
    command = [os.environ.get("CXX", "g++"), "-std=c++17", "-fsyntax-only", "-xc++", "-"]
    command += [f"-I{each}" for each in (*includes, ROOT / "instrument/native")]
    result = subprocess.run(command, input=source, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
