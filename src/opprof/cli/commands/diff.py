"""`opprof diff`."""

from __future__ import annotations

import argparse

from opprof.analysis.diff.compare import Diff, compare
from opprof.cli.console import say, show
from opprof.cli.inputs import open_for_comparison
from opprof.errors import OpprofError
from opprof.formats import text
from opprof.formats.report.diff import diff_as_json, diff_as_table

_OVER_THRESHOLD = 1


def run(arguments: argparse.Namespace) -> int:
    if arguments.ignore_drift and arguments.fail_above is None:
        raise OpprofError("--ignore-drift only changes what --fail-above does. Give that too.")
    paths = arguments.before, arguments.after
    diff = compare(*(open_for_comparison(path, nested=arguments.nested) for path in paths))
    show((diff_as_json if arguments.format == "json" else diff_as_table)(diff))
    if arguments.fail_above is None:
        return 0
    failures = _failures(diff, arguments.fail_above / 100, ignore_drift=arguments.ignore_drift)
    if failures:
        say(f"over the threshold of {arguments.fail_above:g}%: {', '.join(failures)}.")
    return _OVER_THRESHOLD if failures else 0


def _failures(diff: Diff, threshold: float, *, ignore_drift: bool) -> list[str]:
    failures = [
        f"{change.op.name} {text.signed_percent(change.change)} "
        f"(net of drift {text.signed_percent(change.net_change)})"
        for change in diff.regressions(threshold, ignore_drift=ignore_drift)
    ]
    if diff.drifted_slower(threshold) and not ignore_drift:
        failures.append(f"all ops {text.signed_percent(diff.drift)} (--ignore-drift allows that)")
    return failures
