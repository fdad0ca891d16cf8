"""Profiles for the tests of HTML, and a reader of its text."""

from dataclasses import replace
from html.parser import HTMLParser
from pathlib import Path

from opprof.analysis.advice import Advice
from opprof.analysis.profile import Profile
from opprof.model.compiles import Compiled, CompiledFunction, FusedKernel, GraphBreak
from opprof.model.stacks import Frame
from opprof.model.warnings import CodedWarning
from tests.support import builders, made_up_stacks, stalls
from tests.support.builders import OnGpu, Span

FIXTURES = Path(__file__).parents[1] / "fixtures"

MARKUP = """</script></title></pre>--><img src=x onerror="alert(1)">'&amp;{{7*7}}"""
HOSTILE = MARKUP + "\u202e\x1b\0\n\udcff矩"
SPELLED_OUT = MARKUP + r"\u202e\x1b\x00\n\udcff矩"


class Parsed(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self._parts = [], set(), []
        self._open = None
        self.feed(html)

    @property
    def text(self):
        """The words, with a space between cells and between lines."""
        return " ".join("".join(self._parts).split())

    def handle_starttag(self, tag, attributes):
        self._open = tag
        self.tags.append(tag)
        self.attributes.update(name for name, _ in attributes)
        self._parts.append(" " * (tag in ("td", "th", "dd", "li")))

    def handle_endtag(self, tag):
        self._open = None

    def handle_data(self, data):
        if self._open not in ("script", "style", "title"):
            self._parts.append(data)


def named_everywhere(name):
    """A run with this name for its command, op, range, kernel, frame, warning and so on."""
    spans = [
        Span(name, 0, 90_000, "range"),
        Span(name, 1_000, 9_000),
        Span("cudaLaunchKernel", 2_000, 7_000, "call"),
    ]
    frames = (Frame(name, "/app/a.py", 3),)
    process = builders.traced_process(
        spans,
        [OnGpu(name, 4_000, 4_000, 2_000)],
        command=("python", name),
        host=name,
        frameworks={"torch": name},
        warnings=(CodedWarning("any", name),),
        stacks=made_up_stacks.stacks([(frames, made_up_stacks.in_op((name, "torch")), 1)]),
        memory=builders.memory(),
        compiled=Compiled(
            (CompiledFunction(name, "torch", "a.py:1", 2, 10**9, (name,), name),),
            (GraphBreak("a.py:2", name),),
            (FusedKernel(name, (name,), ("a.py:3",)),),
        ),
    )
    profile = Profile((process, replace(process, id="two", pid=43)))
    texts = dict.fromkeys(("text", "evidence", "action", "site", "source"), name)
    advice = Advice(
        **texts,
        rule="any",
        fix=f"# {name.splitlines()[0]}\nfix()",
        cost_ns=1,
        most_gain=2.0,
        changes_results=True,
        settings=(),
    )
    vars(profile)["advice"] = [advice]  # no rule would put the name in all these places
    return profile


def stuck(function="train"):
    return Profile(
        (stalls.rank(0, 400, "all_reduce"), stalls.rank(1, 400, made=6, function=function))
    )
