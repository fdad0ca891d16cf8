"""What pages and fragments say. tests/integration/cli/test_html.py opens them in a browser."""

import stat
from dataclasses import replace

import pytest

import opprof
from opprof.analysis.diff.compare import compare
from opprof.analysis.metrics import COLUMNS
from opprof.analysis.profile import Profile
from opprof.formats.html import charts, flame_graph, fragments, pages
from opprof.formats.report.diff.table import diff_as_table
from opprof.formats.report.render import Report
from opprof.model.histogram import Histogram
from opprof.model.warnings import CodedWarning
from tests.support import builders, made_up_stacks
from tests.support.pages import FIXTURES, HOSTILE, SPELLED_OUT, Parsed, named_everywhere, stuck

PROFILES = {
    "details": lambda: opprof.load(FIXTURES / "torch_details.opprof"),
    "gpu": lambda: opprof.load(FIXTURES / "gpu.opprof"),
    "ranks": builders.two_hosts,
    "stuck": stuck,
    "compiles and advice": lambda: named_everywhere("name"),
}


def assert_says_all(page, report):
    said = Parsed(page).text.replace(" Phases ", " ")
    for line in report.splitlines():
        assert " ".join(line.removeprefix("▸").partition("  [")[0].split()) in said


@pytest.mark.parametrize("name", PROFILES)
def test_a_page_has_every_line_of_the_text_report(name):
    profile = PROFILES[name]()
    report = Report(profile, "op", COLUMNS["ratio"], None, ())
    assert_says_all(pages.report_page(profile), report.table())


@pytest.mark.parametrize("by", ["site", "module", "shape", "thread", "range", "kernel"])
def test_a_page_follows_the_grouping_the_order_and_the_limit(by):
    profile = PROFILES["gpu" if by == "kernel" else "details"]()
    report = Report(profile, by, COLUMNS["calls"], 3, ())
    assert_says_all(report.page(), report.table())
    assert Parsed(report.page()).tags.count("tbody") == (0 if by == "kernel" else 3)


@pytest.mark.parametrize("name", ["details", "gpu"])
def test_a_page_has_every_line_of_the_text_diff(name):
    before = PROFILES[name]()
    first, *others = before.processes
    after = replace(before, processes=(replace(first, ops=dict([*first.ops.items()][1:])), *others))
    diff = compare(before, after)
    assert_says_all(pages.diff_page(diff), diff_as_table(diff, limit=1000, width=1000))


@pytest.mark.parametrize("make", [named_everywhere, stuck])
@pytest.mark.parametrize(
    "render",
    [
        pages.report_page,
        fragments.report_fragment,
        lambda profile: pages.diff_page(compare(profile, profile), files=[*profile.ops] * 2),
        lambda profile: fragments.diff_fragment(compare(profile, profile)),
    ],
)
def test_users_text_adds_no_element_and_no_attribute(render, make):
    hostile, plain = Parsed(html := render(make(HOSTILE))), Parsed(render(make("name")))
    assert (hostile.tags, hostile.attributes) == (plain.tags, plain.attributes)
    assert html.replace("\n", "").isprintable()
    assert SPELLED_OUT in hostile.text or "name" not in plain.text


def test_a_fragment_is_short_and_reaches_nothing_outside_itself():
    profile = PROFILES["details"]()
    fragment = Parsed(html := fragments.report_fragment(profile))
    assert profile.verdict.text in fragment.text and "aten::linear" in fragment.text
    assert f"Left out: {len(profile.ops) - 10} other ops." in fragment.text
    assert not {"script", "style", "link"} & set(fragment.tags)
    assert fragment.attributes == {"class", "style"} and len(html) < 30_000


def test_an_empty_profile_says_so():
    assert "No op was recorded." in Parsed(pages.report_page(Profile())).text
    assert Parsed(fragments.report_fragment(Profile())).text == "No op was recorded."


def test_a_large_run_is_cut_and_the_page_says_by_how_much():
    ops = {f"{n} {'x' * 1000}": builders.totals([n + 1], compute=0.5) for n in range(1000)}
    samples = [
        ((made_up_stacks.own(f"f{n}", 1),), made_up_stacks.in_op(made_up_stacks.RELU), n + 1)
        for n in range(1000)
    ]
    warnings = tuple(CodedWarning("any", f"{n} {'y' * 10_000}") for n in range(300))
    profile = builders.profile(ops, stacks=made_up_stacks.stacks(samples), warnings=warnings)
    page = Report(profile, "op", COLUMNS["name"], None, ()).page()
    said = Parsed(page).text
    assert len(page) < 2_000_000
    assert "Left out: 600 more rows, with 36.0% of the time in ops." in said
    assert " 999 xx" in said and " 599 xx" not in said, "the largest stay, in whatever order"
    assert "Left out: the narrowest 802 boxes." in said
    assert "Left out: 196 more lines" in said


def test_flame_boxes_lie_under_their_parents_and_are_as_wide_as_their_time():
    main, load = made_up_stacks.MAIN, made_up_stacks.own("load", 4)
    linear = made_up_stacks.in_op(made_up_stacks.LINEAR)
    stacks = made_up_stacks.stacks([((main,), linear, 3), ((main, load), linear, 1)])
    graph = flame_graph.flame_graph(builders.profile({}, stacks=stacks))
    assert [(box.name, box.depth, box.start, box.width) for box in graph.boxes[2:]] == [
        ("main (infer.py)", 2, 0, 100),
        ("aten::linear", 3, 0, 75),
        ("load (infer.py)", 3, 75, 25),
        ("aten::linear", 4, 75, 25),
    ]


@pytest.mark.parametrize("latencies", [[0], [5000] * 3, [10, 10, 10**9], list(range(1, 900))])
def test_a_histogram_holds_every_call_within_its_chart(latencies):
    bars = charts.distribution(builders.totals(latencies).histogram, "call").bars
    assert sum(int(bar.label.split()[-2]) for bar in bars) == len(latencies)
    assert all(0 <= bar.start < bar.start + bar.width <= 100 for bar in bars)
    assert charts.distribution(Histogram(), "call") is None


def test_a_diff_is_saved_as_its_page_and_is_as_private_as_either_run(tmp_path):
    private, page = tmp_path / "run.opprof", tmp_path / "diff.html"
    PROFILES["details"]().save(private)
    private.chmod(0o600)
    diff = opprof.diff(PROFILES["details"](), private)
    diff.save(page)
    assert page.read_text() == pages.diff_page(diff)
    assert stat.S_IMODE(page.stat().st_mode) == 0o600

    with pytest.raises(opprof.OpprofError, match=r"must end in \.html"):
        diff.save(tmp_path / "diff.json")
    with pytest.raises(opprof.OpprofError, match="share too few ops"):
        replace(diff, total=None).save(page)


def test_saving_replaces_only_a_page_of_ours_and_keeps_a_private_run_private(tmp_path):
    source, page = tmp_path / "run.opprof", tmp_path / "run.html"
    builders.two_hosts().save(source)
    source.chmod(0o600)
    pages.save_page(stuck(), page)
    pages.save_page(profile := opprof.load(source), page)
    assert page.read_text() == pages.report_page(profile)
    assert stat.S_IMODE(page.stat().st_mode) == 0o600

    page.write_text("<!DOCTYPE html>\n<p>My notes")
    with pytest.raises(opprof.OpprofError, match="which is not a page that opprof wrote"):
        pages.save_page(profile, page)
    assert page.read_text().endswith("My notes")
