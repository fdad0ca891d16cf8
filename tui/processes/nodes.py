"""What the Processes tab says about the files of a job that is followed."""

from __future__ import annotations

from collections.abc import Sequence

from rich.text import Text

from opprof.formats import text
from opprof.formats.report.table import aligned
from opprof.session.follow.job import IN_THE_JOB, RECORDING, Node
from opprof.session.follow.wording import age_of, has_failed, state_of
from opprof.tui import palette

_MAX_NAME_WIDTH = 32


def node_text(nodes: Sequence[Node], now_s: float, max_rows: int) -> Text:
    """Lists the files. If they do not fit, those that have failed come first, then the oldest."""
    shown, rest = list(nodes), []
    if len(nodes) > max_rows:
        by_concern = sorted(
            nodes,
            key=lambda each: (not has_failed(each), each.state not in RECORDING, each.saved_s),
        )
        shown, rest = by_concern[: max_rows - 1], by_concern[max_rows - 1 :]
    cells = [["File", "State", "Age", "Host", "Ranks"], *(_cells(each, now_s) for each in shown)]
    titles, *rows = aligned(cells, (0, 1, 3, 4))
    lines = [Text(titles, "bold"), *map(Text, rows, map(_style, shown))]
    if rest:
        failed = sum(map(has_failed, rest))
        remark = f"of which {failed:,} failed too" if failed else "none of which has failed"
        lines.append(Text(f"and {text.plural(len(rest), 'more file')}, {remark}", palette.FAINT))
    joined = Text("\n").join(lines)
    joined.no_wrap, joined.overflow = True, "ellipsis"
    return joined


def _cells(node: Node, now_s: float) -> list[str]:
    hosts = ", ".join(sorted({each.host for each in node.processes})) or text.MISSING
    name, host = (text.fit(text.printable(each), _MAX_NAME_WIDTH) for each in (node.name, hosts))
    last = text.printable(node.problem or "") or _ranks(node)
    return [name.rstrip(), state_of(node), age_of(node, now_s), host.rstrip(), last]


def _ranks(node: Node) -> str:
    ranks = sorted({each.rank for each in node.processes if each.rank is not None})
    if len(ranks) > 2 and ranks[-1] - ranks[0] == len(ranks) - 1:
        return f"{ranks[0]} to {ranks[-1]}"
    return ", ".join(map(str, ranks)) or text.MISSING


def _style(node: Node) -> str:
    if has_failed(node):
        return f"bold {palette.BAD}"
    return "" if node.state in IN_THE_JOB else palette.FAINT
