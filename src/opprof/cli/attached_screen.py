"""`opprof top --pid` on a terminal."""

from __future__ import annotations

import importlib
import threading

from opprof.analysis.diff.compare import require_comparable
from opprof.analysis.profile import Profile
from opprof.console import FAILURE, say
from opprof.session.attached import Attachment, AttachPlan


class _AttachedFeed:
    program = None

    def __init__(self, attachment: Attachment) -> None:
        self.attachment = attachment

    def totals(self) -> Profile:
        if self.attachment.has_ended:
            self.attachment.finish()
        return self.attachment.totals()

    def profile(self) -> Profile:
        return self.attachment.profile()

    def switch_on(self, requested: int) -> None:
        self.attachment.switch_on(requested)


def watch_attached(plan: AttachPlan, baseline: Profile | None) -> int:
    # Loading Textual takes about as long as the process takes to answer.
    loading = threading.Thread(target=importlib.import_module, args=("opprof.cli.screen",))
    attachment = Attachment(plan, meanwhile=loading.start)
    try:
        loading.join()
        from opprof.cli.screen import run_screen
        from opprof.tui.app import OpprofApp

        if baseline is not None:
            require_comparable(baseline.nested, attachment.totals().nested)
        app = OpprofApp(_AttachedFeed(attachment), baseline)
        outcome = run_screen(app)
    finally:
        attachment.detach()
    if outcome is None:
        say("the screen has failed. The process runs on, with opprof detached.")
        return attachment.conclude(FAILURE)
    return attachment.conclude(-app.signal_number)
