"""`opprof top --follow FILE_OR_FOLDER...`."""

from __future__ import annotations

import argparse
import contextlib
import os
import signal
import time

from opprof.analysis.diff.compare import require_comparable
from opprof.analysis.profile import Profile
from opprof.cli.commands.browse import print_tables, refuse_recording_options
from opprof.cli.console import FAILURE, has_screen, say
from opprof.errors import OpprofError
from opprof.session.follow.feed import Follower
from opprof.session.follow.job import IN_THE_JOB, LOST
from opprof.session.follow.wording import ONLY_TOTALS, count_nodes
from opprof.session.hang_notices import HangNotices

_MIN_PAUSE_S = 0.5


def follow(arguments: argparse.Namespace, baseline: Profile | None) -> int:
    refuse_recording_options(arguments)
    if arguments.output is not None:
        raise OpprofError(
            "-o cannot be used with --follow. To merge the nodes' files, use "
            "`opprof export FOLDER --format snapshot -o FILE`."
        )
    follower = Follower([os.path.normpath(path) for path in arguments.files])
    if baseline is not None or not has_screen():
        follower.look()
    if baseline is not None and follower.job.processes:
        require_comparable(baseline.nested, follower.job.nested)
    if not has_screen():
        return _follow_in_a_log(follower, baseline)
    from opprof.cli.screen import watch_feed

    follower.start()
    with contextlib.closing(follower):
        return watch_feed(follower, baseline)


def _follow_in_a_log(follower: Follower, baseline: Profile | None) -> int:
    """Tells of each change until no node is recorded any more, and then prints the report."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    notices = HangNotices(say)
    told: list[str] = []
    with contextlib.suppress(KeyboardInterrupt):
        while True:
            job, began_s = follower.job, time.thread_time()
            facts = [each.text for each in job.run_warnings if each is not ONLY_TOTALS]
            facts += [f"nodes: {counts}."] if (counts := count_nodes(job.nodes)) else []
            say(*(each for each in facts if each not in told))
            told = facts
            notices.check(job)
            if not follower.is_running and any(each.state in IN_THE_JOB for each in job.nodes):
                break
            time.sleep(_MIN_PAUSE_S)
            follower.look()
            time.sleep(time.thread_time() - began_s)
    job = follower.job
    if job.processes:
        print_tables(job, baseline)
    is_lost = not job.processes or any(each.state in LOST for each in job.nodes)
    return job.exit_code or (FAILURE if is_lost else 0)
