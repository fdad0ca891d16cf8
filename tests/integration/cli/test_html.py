"""`--format html`, in a real browser."""

import contextlib
import io
import json
import os
import pty
import shutil
import subprocess
import sys

import pytest

from opprof.cli import main
from opprof.formats import text
from opprof.formats.html import pages
from tests.support import builders
from tests.support.helpers import OPPROF, assert_one_message, cli
from tests.support.pages import FIXTURES, HOSTILE, MARKUP, SPELLED_OUT, named_everywhere, stuck

DETAILS, GPU = FIXTURES / "torch_details.opprof", FIXTURES / "gpu.opprof"
PHONE, DESKTOP = 360, 1280
NAMES = ".grid > tbody:visible summary"
# Each row of the op table, as the text and the figure under each title.
READ_GRID = """table => [...table.tBodies].map(body => Object.fromEntries(
    [...body.rows[0].cells].map(cell => [
        table.tHead.rows[0].cells[cell.cellIndex].textContent,
        [cell.firstChild?.textContent, JSON.parse(cell.dataset.figure ?? "null")],
    ])))"""
# The lowest ratio of brightness, as WCAG defines it, between any text and what is behind it.
LEAST_CONTRAST = """() => {
    const channels = colour => colour.match(/[\\d.]+/g).map(Number);
    const linear = c => c <= 10 ? c / 3294 : ((c / 255 + 0.055) / 1.055) ** 2.4;
    const light = ([r, g, b]) =>
        0.2126 * linear(r) + 0.7152 * linear(g) + 0.0722 * linear(b) + 0.05;
    const behind = node => {
        const colour = channels(getComputedStyle(node).backgroundColor);
        return colour[3] === 0 ? behind(node.parentElement) : colour;
    };
    return Math.min(...[...document.querySelectorAll("body :not(svg, svg *)")].map(node => {
        const ratio = light(channels(getComputedStyle(node).color)) / light(behind(node));
        return Math.max(ratio, 1 / ratio);
    }));
}"""


# Not for the session: while Playwright is open, no other test could start an event loop.
@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    with playwright.sync_playwright() as driver:
        flags = ["--disable-gpu", "--disable-quic"]
        with contextlib.closing(driver.chromium.launch(executable_path=chromium, args=flags)) as it:
            yield it


@pytest.fixture(scope="module")
def tab(browser):
    return browser.new_page()


@pytest.fixture
def problems(tab):
    """All that the page requests, logs or pops up, which must be nothing."""
    seen = []
    listeners = {
        "request": lambda it: it.is_navigation_request() or seen.append(it.url),
        "console": lambda it: seen.append(it.text),
        "pageerror": lambda it: seen.append(it),
        "dialog": lambda it: (seen.append(it.message), it.dismiss()),
    }
    for event, listener in listeners.items():
        tab.on(event, listener)
    yield seen
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert not seen


@pytest.fixture
def visit(tab, problems, tmp_path):
    def visit(html, width=DESKTOP):
        (path := tmp_path / "page.html").write_text(html)
        tab.set_viewport_size({"width": width, "height": 800})
        tab.goto(path.as_uri())
        return tab

    return visit


def printed(*arguments):
    with contextlib.redirect_stdout(io.TextIOWrapper(io.BytesIO(), "utf-8")) as stdout:
        assert main(list(map(str, arguments))) == 0
    return stdout.buffer.getvalue().decode()


@pytest.fixture(scope="module")
def details():
    return printed("report", DETAILS, "--format", "html")


def grid(page):
    return page.locator(".grid").evaluate(READ_GRID)


@pytest.mark.parametrize("path", [DETAILS, GPU], ids=lambda path: path.stem)
def test_the_figures_and_findings_are_those_of_the_json(visit, path):
    page = visit(printed("report", path, "--format", "html"))
    expected = json.loads(printed("report", path, "--format", "json"))
    times = {"Total": "total_ns", "Ave": "ave_ns", "p99": "p99_ns", "Max": "max_ns"}
    times |= {"GPU": "gpu_ns"} if path == GPU else {}
    for row, op in zip(grid(page), expected["ops"], strict=True):
        assert row["Op"][0] == op["name"]
        assert row["Calls"] == [f"{op['calls']:,}", op["calls"]]
        assert row["Ratio"] == [text.percent(op["ratio"]), op["ratio"]]
        for title, key in times.items():
            assert row[title] == [text.duration(op[key]), op[key]]
    assert expected["findings"]
    for finding in expected["findings"]:
        assert finding["text"] in page.inner_text("#verdict")
    assert f"opprof export {path.name} --format perfetto" in page.inner_text("#timeline")


def test_the_keyboard_sorts_filters_and_opens_an_op(visit, details):
    page = visit(details)
    page.get_by_role("button", name="Infer", exact=True).focus()
    for is_descending in (True, False):
        page.keyboard.press("Enter")
        shares = [row["Infer"][1] for row in grid(page)]
        measured = sorted((each for each in shares if each is not None), reverse=is_descending)
        assert len(set(measured)) > 1 and None in shares
        assert shares[: len(measured)] == measured

    page.focus("#filter")
    page.keyboard.type("ATEN::LIN")
    assert page.locator(NAMES).all_inner_texts() == ["aten::linear"]
    assert page.inner_text("output") == f"1 of {len(shares)}"
    assert page.locator(".opened:visible").count() == 0
    page.locator(NAMES).focus()
    page.keyboard.press("Enter")
    opened = " ".join(page.inner_text(".opened:visible").split())
    for by, key in (("line", "site"), ("layer", "module"), ("shape", "shape")):
        ops = json.loads(printed("report", DETAILS, "--format", "json", "--by", by))["ops"]
        op = next(op for op in ops if op["name"] == "aten::linear")
        assert f"{text.duration(op['total_ns'])} {op['calls']} " in opened.partition(op[key])[2]


def test_a_long_table_begins_short_and_the_filter_finds_the_rest(visit):
    ops = {f"op{n}": builders.totals([1000 - n]) for n in range(40)}
    page = visit(pages.report_page(builders.profile(ops)))
    assert page.locator(NAMES).count() == 25
    page.fill("#filter", "op39")
    assert page.locator(NAMES).all_inner_texts() == ["op39"]
    page.fill("#filter", "")
    page.press("text=Show all 40 rows", "Enter")
    assert page.locator(NAMES).count() == 40


def test_the_flame_graph_zooms_by_keys_and_by_clicks(visit, details):
    page = visit(details)
    boxes = page.locator(".flame > svg > svg")
    hidden = page.locator(".flame > svg > svg[hidden]")
    boxes.first.focus()
    for key in ("ArrowDown", "ArrowDown", "ArrowDown", "ArrowRight"):
        page.keyboard.press(key)
    chosen = page.locator(".flame :focus")
    assert page.inner_text("#flame-caption") == chosen.locator("title").text_content()
    assert float(chosen.get_attribute("width").rstrip("%")) < 50 and not hidden.count()
    page.keyboard.press("Enter")
    assert float(chosen.get_attribute("width").rstrip("%")) == pytest.approx(100)
    assert hidden.count() and not hidden.first.locator("rect").is_visible()
    boxes.first.locator("rect").click()
    assert not hidden.count()


def test_a_phone_gets_fewer_columns_and_an_opened_op_has_the_others(visit, details):
    page = visit(details, PHONE)
    titles = page.locator(".grid > thead th:visible")
    assert {"Op", "Ratio"} <= set(titles.all_inner_texts()) and titles.count() < 6
    page.locator(".grid > tbody td:visible").first.click()
    page.wait_for_selector(".opened dd")
    assert f"Max {grid(page)[0]['Max'][0]}" in " ".join(page.inner_text(".opened dl").split())
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE
    assert page.locator(".grid").evaluate("it => it.offsetWidth <= it.parentElement.offsetWidth")
    page.check("#all-columns")
    assert titles.count() == len(grid(page)[0])


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_text_stands_out_in_either_scheme(visit, details, scheme):
    page = visit(details)
    page.emulate_media(color_scheme=scheme)
    assert page.evaluate(LEAST_CONTRAST) >= 4.5
    red = page.evaluate("parseInt(getComputedStyle(document.body).backgroundColor.slice(4))")
    assert (red < 128) == (scheme == "dark")


@pytest.mark.parametrize("make", [named_everywhere, stuck])
def test_hostile_names_show_as_text_and_fit_a_phone(visit, make):
    page = visit(pages.report_page(make(HOSTILE)), PHONE)
    assert SPELLED_OUT in page.inner_text("main")
    assert page.locator("img").count() == 0 and page.locator("script").count() == 1
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE


def test_a_recorded_programs_path_source_and_arguments_stay_text(visit, record, snapshot, tmp_path):
    program = tmp_path / "<img src=x>.py"
    line = f"with opprof.op(sys.argv[1]): pass  # {MARKUP}"
    program.write_text(f"import opprof, sys\n{line}\n")
    record([sys.executable, program, MARKUP + "\u202e矩"])
    result = cli("report", snapshot, "--format", "html", env={"PYTHONIOENCODING": "ascii"})
    page = visit(result.stdout)
    page.click(NAMES)
    assert page.inner_text(NAMES) == MARKUP + r"\u202e矩"
    assert line in page.inner_text(".opened") and f"{program.name}:2" in page.inner_text(".opened")
    assert "<img src=x>.py" in page.inner_text("h1") and not page.locator("img").count()


def test_the_policy_would_stop_markup_that_got_in(visit, details, problems, tmp_path):
    (tmp_path / "other.js").write_text("document.title = 'loaded'")
    added = "<script>document.title = 'inline'</script><script src='other.js'></script></main>"
    page = visit(details.replace("</main>", added))
    assert page.title() == "python train.py · opprof"
    assert sum("Content Security Policy" in each for each in problems) == 2
    problems.clear()


def test_without_scripts_every_op_shows_and_opens(browser, details):
    with browser.new_page(java_script_enabled=False) as page:
        page.set_content(details)
        assert page.locator(NAMES).count() == details.count("<tbody>") > 1
        page.locator(NAMES).first.click()
        assert "Layer" in page.inner_text(".opened:visible")


def test_a_diff_has_the_figures_of_its_json(visit, tmp_path):
    paths = tmp_path / "before.opprof", tmp_path / "after.opprof"
    for path, ns in zip(paths, (10**6, 3 * 10**6), strict=True):
        times = {"slowed": ns, "steady": 10**6, path.stem: 10**5}
        ops = {name: builders.totals([each] * 100) for name, each in times.items()}
        builders.profile(ops, end_ns=100 * sum(times.values())).save(path)
    page = visit(printed("diff", *paths, "--format", "html"), PHONE)
    expected = json.loads(printed("diff", *paths, "--format", "json"))
    assert page.inner_text(".conclusion") == printed("diff", *paths).splitlines()[0]
    rows = {row["Op"][0]: row for row in grid(page)}
    assert rows.keys() - {"(between ops)"} == {op["name"] for op in expected["ops"]}
    for op in expected["ops"]:
        assert rows[op["name"]]["Change"][1] == op["steady_change"]
    slowed = next(op for op in expected["ops"] if op["name"] == "slowed")
    assert rows["slowed"]["Effect"][1] == slowed["effect"] > 0
    assert rows["slowed"]["Ave"][0] == "1.00 → 3.00 ms"
    assert page.inner_text("h1") == "opprof diff before.opprof → after.opprof"
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE

    page = visit(printed("diff", *paths, "--format", "html", "--op", "slowed"))
    assert page.locator(NAMES).all_inner_texts() == ["slowed"]
    assert "with the drift taken out" in page.inner_text(".opened:visible")


@pytest.mark.parametrize("arguments", [("report", GPU), ("diff", GPU, GPU)], ids=lambda it: it[0])
def test_a_terminal_is_told_to_redirect(arguments):
    screen, terminal = pty.openpty()
    with open(screen, "rb", 0), open(terminal, "wb"):
        command = [*OPPROF, *arguments, "--format", "html"]
        result = subprocess.run(command, stdout=terminal, stderr=subprocess.PIPE, text=True)
        os.write(terminal, b".")
        result.stdout = os.read(screen, 100).decode().removesuffix(".")
    assert_one_message(result, f"> {arguments[0]}.html")
