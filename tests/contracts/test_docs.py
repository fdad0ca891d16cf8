"""The manual's commands and examples run, and its links lead somewhere."""

import re
import shutil

import pytest

import opprof
from opprof.cli.parser import parse_arguments
from tests.support import traces
from tests.support.docs import API, BLOCK, INFER, README, blocks, commands, readme_arguments
from tests.support.helpers import ROOT, calls, cli, python, run

MANUAL = sorted(ROOT.glob("docs/**/*.md"))
PAGES = [README, ROOT / "CONTRIBUTING.md", ROOT / "CHANGELOG.md", *MANUAL]


def test_the_readmes_commands_run(tmp_path):
    # test_installed.py covers `pip install .` and the demo, and scripts/test runs this.
    others = [" ".join(words) for words in commands(README) if words[0] != "opprof"]
    assert others == ["scripts/demo", "scripts/test", "pip install ."]
    (tmp_path / "infer.py").write_text(INFER)
    traces.write(tmp_path / "trace.json", traces.step())
    for arguments in readme_arguments(attaching=False):
        if "fixed.opprof" in arguments:
            shutil.copy(tmp_path / "run.opprof", tmp_path / "fixed.opprof")
        result = cli(*arguments, cwd=tmp_path)
        assert result.returncode == 0, (arguments, result.stderr)
        if "-o" in arguments:
            assert (tmp_path / arguments[arguments.index("-o") + 1]).stat().st_size
        else:
            assert ("aten::linear" if "trace.json" in arguments else "infer_op") in result.stdout
    assert calls(opprof.load(tmp_path / "run.opprof")) == {"infer_op": 20}


def test_the_python_examples_run(tmp_path):
    marks, generator, profiling = blocks(API, "python")
    with opprof.profile(frameworks="none") as marked:
        exec(marks, {})
        exec(generator, names := {"opprof": opprof, "generate": str.split})
        assert list(names["stream"]("two tokens")) == ["two", "tokens"]
    assert marked.result().ranges["decode"].calls == 2
    assert calls(marked.result()) == {"cos_sim": 1}
    (counting,) = blocks(ROOT / "docs" / "ci.md", "python")
    result = run(python(profiling + counting), cwd=tmp_path)
    assert result.returncode == 0 and result.stdout.startswith("1 "), result.stderr


def test_the_commands_on_every_page_are_understood_and_their_files_exist():
    found = [words for page in PAGES for words in commands(page)]
    assert len(found) > len(commands(README))
    for words in found:
        if "opprof" in words:
            parse_arguments(words[words.index("opprof") + 1 :])
        for path in (word for word in words if word.startswith(("scripts/", "examples/"))):
            assert (ROOT / path).is_file(), words


def prose(page):
    return BLOCK.sub("", page.read_text())


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_anchors_resolve(page):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        linked = page.parent / path if path else page
        assert linked.exists(), link
        assert not anchor or anchor in anchors(linked), link


def test_the_readme_leads_to_every_page():
    assert [page for page in MANUAL if f"({page.relative_to(ROOT)})" not in prose(README)] == []


def test_the_pages_that_the_code_names_exist():
    folders = ("src", "instrument", "sampler", "tui", "scripts", "examples", "tests")
    sources = [path for folder in folders for path in (ROOT / folder).rglob("*")]
    named = {
        page
        for path in sources
        if path.is_file() and path.suffix in ("", ".py", ".cpp", ".h", ".sh")
        for page in re.findall(r"docs/[\w/-]+\.md", path.read_text(errors="replace"))
    }
    assert named and [page for page in named if not (ROOT / page).is_file()] == []


def test_the_lines_that_sample_output_quotes_are_those_of_the_examples():
    output = "".join(block for page in MANUAL for block in blocks(page, ""))
    quoted = re.findall(r"^▸ (\w+\.py):(\d+):.*\n(?:  .*\n)*?  Now: +(.*)", output, re.MULTILINE)
    assert quoted
    for name, number, text in quoted:
        lines = (ROOT / "examples" / name).read_text().splitlines()
        assert lines[int(number) - 1].strip() == text, name
