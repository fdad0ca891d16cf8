"""A hardened service is killed for a system call that it has not declared."""

import os

import pytest

from opprof.target.attach.x86_64.seccomp import AGENTS_CALLS, may_be_fatal
from tests.support.helpers import OPPROF, assert_one_message, calls, cli, program_command, run
from tests.support.running import NOBODY, as_user, status

MEMFD_CREATE = AGENTS_CALLS["memfd_create"]
EXIT_GROUP = 231
CAP_SYS_ADMIN = 1 << 21

may_read_filters = pytest.mark.skipif(
    status("self", "Seccomp") != "0" or not int(status("self", "CapEff"), 16) & CAP_SYS_ADMIN,
    reason="reading a filter takes CAP_SYS_ADMIN, outside any filter",
)


@may_read_filters
@pytest.mark.parametrize("action", ["kill", "trap"])
def test_a_filter_that_would_kill_is_found_first(start, action):
    program = start(prefix=program_command("seccomp_filter", MEMFD_CREATE, action))
    assert_one_message(cli("top", "--pid", program.pid), "could kill", "memfd_create")
    program.assert_ends_well()


@may_read_filters
def test_a_filter_that_denies_is_reported(start):
    program = start(prefix=program_command("seccomp_filter", MEMFD_CREATE, "deny"))
    assert_one_message(cli("top", "--pid", program.pid), "not permitted")
    program.assert_ends_well()


@may_read_filters
def test_the_agent_makes_no_call_but_those_that_are_checked(start, attach):
    program = start()
    program.do("import torch", "x = torch.ones(8)", "len(x + x)")
    allowed = [*AGENTS_CALLS.values(), EXIT_GROUP]
    program.do("import seccomp_filter", f"seccomp_filter.install({allowed}, 'allow', 'kill')")
    viewer = attach(program.pid)
    program.do("y = x + x", "0")
    assert calls(viewer.detach()) == {"aten::add": 1}
    program.assert_ends_well()


def test_a_filter_that_cannot_be_read_is_not_risked(start):
    program = start(
        prefix=[*as_user(NOBODY), *program_command("seccomp_filter", MEMFD_CREATE, "kill")]
    )
    result = run([*as_user(NOBODY), *OPPROF, "record", "--pid", program.pid, "-o", os.devnull])
    assert_one_message(result, "filter of its own", "as root")
    program.assert_ends_well()


def test_a_filter_that_opprof_shares_is_a_containers(start, attach):
    container = program_command("seccomp_filter", 169, "kill")
    program = start(prefix=container)
    viewer = attach(program.pid, prefix=container)
    program.mark(3)
    assert calls(viewer.detach()) == {"work": 3}


def test_a_rule_on_arguments_counts_either_way():
    load, if_equal, if_not_below, give = 0x20, 0x15, 0x35, 0x06
    kill, allow = (give, 0, 0, 1 << 31), (give, 0, 0, 0x7FFF0000)
    on_x86_64_only = [(load, 0, 0, 4), (if_equal, 1, 0, 0xC000003E), kill]
    from_41_on = [(load, 0, 0, 0), (if_not_below, 0, 3, 41)]
    unless_argument_is_1 = [(load, 0, 0, 16), (if_equal, 1, 0, 1), kill, allow]
    rules = on_x86_64_only + from_41_on + unless_argument_is_1
    assert [may_be_fatal(rules, number) for number in (40, 41, 42)] == [False, True, True]
