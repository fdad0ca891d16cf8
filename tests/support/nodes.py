"""A folder of made-up nodes' snapshots, and a follower whose clock the test moves."""

import os
import time

from opprof.analysis.profile import Profile
from opprof.model.steps import Steps
from opprof.session.follow.feed import Follower
from tests.support import builders

S, MS = 10**9, 10**6
_YEAR_2024_NS = 1_704_067_200 * S


def rank_at(number, seconds, *, clock_s=0, **fields):
    """A rank that has made 10 steps and 100 calls in each of so many seconds."""
    defaults = {
        "id": f"rank{number}",
        "pid": 100 + number,
        "rank": number,
        "host": f"node{number}",
        "end_ns": seconds * S,
        "wall_offset_ns": _YEAR_2024_NS + clock_s * S,
        "steps": Steps("marked", builders.totals([100 * MS] * 10 * seconds), 0, seconds * S),
        "complete": False,
    }
    return builders.process({"mm": builders.totals([MS] * 100 * seconds)}, **defaults | fields)


class Cluster(Follower):
    def __init__(self, folder):
        self.folder, self.now_s = folder, 0
        self.server_lead_s = 0  # of the file system's clock
        self._began_s = time.time()
        super().__init__([str(folder)], lambda: self.now_s)

    def save(self, name, *processes, age_s=0, **fields):
        path = self.folder / f"{name}.opprof"
        Profile(processes, **fields).save(path)
        date = self._began_s + self.now_s + self.server_lead_s - age_s
        os.utime(path, (date, date))
        return path

    def states(self):
        self.look()
        return {each.name.removesuffix(".opprof"): each.state for each in self.job.nodes}
