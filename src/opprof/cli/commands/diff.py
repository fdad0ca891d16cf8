"""`opprof diff`."""

from __future__ import annotations

import argparse
import math

from opprof.analysis.diff.compare import Diff, compare
from opprof.analysis.diff.gate import Check, check_op, check_total, nothing_in_common
from opprof.analysis.diff.ops import OpChange
from opprof.cli.console import output_width, say, show
from opprof.cli.inputs import open_for_comparison
from opprof.cli.pages import require_redirected
from opprof.errors import OpprofError
from opprof.formats import text
from opprof.formats.report.diff.record import diff_as_json
from opprof.formats.report.diff.sentences import SUBJECTS
from opprof.formats.report.diff.table import diff_as_table, op_as_table

_OVER_THRESHOLD = 1


def run(arguments: argparse.Namespace) -> int:
    if arguments.ignore_drift and arguments.fail_above is None:
        raise OpprofError("--ignore-drift only changes what --fail-above does. Give that too.")
    if arguments.format == "html":
        require_redirected("diff")
    paths = arguments.before, arguments.after
    diff = compare(*(open_for_comparison(path, nested=arguments.nested) for path in paths))
    op = None if arguments.op is None else diff.op(arguments.op)
    if diff.total is None and op is None:
        raise nothing_in_common()
    checks = _checks(diff, op, arguments)  # first, so that an error is all that is printed
    if arguments.format == "json":
        show(diff_as_json(diff, [op] if op else diff.ops[: arguments.limit]))
    elif arguments.format == "html":
        from opprof.formats.html.pages import diff_page  # Jinja is slow to import

        show(diff_page(diff, files=paths, limit=arguments.limit, only=op))
    elif op:
        show(op_as_table(diff, op, width=output_width()))
    else:
        show(diff_as_table(diff, limit=arguments.limit, width=output_width()))
    return _judge(checks, arguments) if checks else 0


def _checks(diff: Diff, op: OpChange | None, arguments: argparse.Namespace) -> dict[str, Check]:
    """Returns what --fail-above judges, by the words for it."""
    if arguments.fail_above is None:
        return {}
    ignore_drift = arguments.ignore_drift
    if op:
        checks = check_op(diff, op, ignore_drift=ignore_drift)
        return {f"the {check.subject} of {op.name}": check for check in checks}
    check = check_total(diff, arguments.fail_above / 100, ignore_drift=ignore_drift)
    assert diff.total is not None
    subject = SUBJECTS[diff.total.basis] if check.subject == "total" else check.subject
    return {f"the {subject}": check}


def _judge(checks: dict[str, Check], arguments: argparse.Namespace) -> int:
    threshold, limit = arguments.fail_above / 100, f"{arguments.fail_above:g}%"
    for subject, check in checks.items():
        rise = f"{subject} changed by {text.signed_percent(min(check.change, 1e12))}"
        if check.change == math.inf:
            rise = f"{subject} is new"
        elif arguments.ignore_drift and check.subject != "GPU time":
            rise += " beyond the drift"
        if check.fails(threshold):
            say(f"over the threshold of {limit}: {rise}.")
        elif check.change > threshold:
            noise = text.percent(check.noise, 0)
            say(f"{rise}. That passes, as chance could explain {noise}.")
    return _OVER_THRESHOLD if any(check.fails(threshold) for check in checks.values()) else 0
