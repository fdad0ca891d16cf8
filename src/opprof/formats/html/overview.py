"""What a report says first, on a page and in a notebook: the run, the verdict and the advice."""

from __future__ import annotations

from typing import NamedTuple

from opprof.analysis.advice import Advice
from opprof.analysis.profile import Profile
from opprof.formats import text
from opprof.formats.html.charts import Segment, stacked
from opprof.formats.report import sections
from opprof.formats.report.table import describe_calls, describe_run
from opprof.formats.report.verdict import verdict_lines
from opprof.formats.text import causes
from opprof.formats.text.advice import describe_gain, wrapped_evidence
from opprof.formats.text.steps import shown_parts

_MAX_LABEL = 32
_UNWRAPPED = 10**6


class Conclusion(NamedTuple):
    label: str  # such as "Input-bound:", or "" if the sentence has none
    rest: str
    tone: str  # which chooses its colour

    @classmethod
    def of(cls, sentence: str, tone: str) -> Conclusion:
        end = sentence.find(": ", 0, _MAX_LABEL) + 1
        return cls(sentence[:end], sentence[end:], tone)


class AdviceItem(NamedTuple):
    advice: Advice
    gain: str
    evidence: str


class Split(NamedTuple):
    title: str
    segments: list[Segment]


class Overview(NamedTuple):
    facts: list[str]  # the command comes first
    totals: list[str]
    verdict: Conclusion | None
    evidence: list[str]
    findings: list[str]  # besides the verdict
    splits: list[Split]
    advice: list[AdviceItem]
    warnings: list[str]


def overview(profile: Profile) -> Overview:
    said, kind = verdict_lines(profile), profile.verdict.kind
    tone = "bad" if profile.hang else "plain" if kind in ("unknown", "idle") else "notable"
    return Overview(
        facts=describe_run(profile),
        totals=[*describe_calls(profile), *sections.gpu_work(profile)],
        verdict=Conclusion.of(said[0], tone) if said else None,
        evidence=said[1:],
        findings=sections.other_findings(profile),
        splits=list(filter(None, (_causes(profile) if said else None, _step(profile)))),
        advice=[
            AdviceItem(each, describe_gain(each), " ".join(wrapped_evidence(each, _UNWRAPPED)))
            for each in profile.advice
        ],
        warnings=sections.warnings(profile),
    )


def _causes(profile: Profile) -> Split | None:
    if profile.hang or not profile.verdict.wall_time:
        return None
    shares = causes.main_shares(profile.verdict.causes)
    segments = stacked(
        shares, causes.share, whole=1, label=lambda name: causes.CAUSE_NAMES[name].label
    )
    return Split("Where the time goes", segments) if segments else None


def _step(profile: Profile) -> Split | None:
    """It stands under the verdict, so it is of the rank that the verdict names, if any."""
    steps = profile.lagging_steps or profile.steady_steps
    if steps is None or not (parts_ns := shown_parts(steps.split_ns)):
        return None
    whose = f" of rank {profile.verdict.rank}" if profile.lagging_steps else ""
    title = f"The average step{whose}: {text.duration(steps.totals.whole.ave_ns)}"
    return Split(title, stacked(parts_ns, text.duration))
