"""`opprof diff`."""

from __future__ import annotations

import argparse

from opprof.cli.console import say, show
from opprof.cli.report import open_files
from opprof.errors import OpprofError
from opprof.formats import text
from opprof.formats.diff import diff_as_json, diff_as_table
from opprof.model.diff import Diff, compare
from opprof.model.profile import Profile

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


def open_for_comparison(path: str, *, nested: bool = False) -> Profile:
    """A recording that caught nothing must not pass for one in which nothing got slower."""
    profile = open_files([path], nested=nested)
    if not profile.ops:
        why = " ".join(profile.warnings) or "Record it again."
        raise OpprofError(f"{path} has no ops to compare. {why}")
    return profile


def _failures(diff: Diff, threshold: float, *, ignore_drift: bool) -> list[str]:
    failures = [
        f"{change.op.name} {text.signed_percent(change.change)} "
        f"(net of drift {text.signed_percent(change.net_change)})"
        for change in diff.regressions(threshold, ignore_drift=ignore_drift)
    ]
    if diff.drifted_slower(threshold) and not ignore_drift:
        failures.append(f"all ops {text.signed_percent(diff.drift)} (--ignore-drift allows that)")
    return failures
