import contextlib
import re
import signal

import psutil
import pytest

import opprof
from tests.support import builders
from tests.support.helpers import (
    OPPROF,
    assert_one_message,
    calls,
    cli,
    program_command,
    python,
    wait_for,
)
from tests.support.terminal import Terminal

ASKING = """
import opprof, os, sys
with opprof.op("asked"): pass
print("tty", all(map(os.isatty, (0, 1, 2))), os.get_terminal_size().columns)
print("hello", input("name? "))
sys.exit(5)
"""
LOOPING = """
import opprof, os, time
print(f"pid {os.getpid()}.")
try:
    while True:
        with opprof.op("nap"): time.sleep(0.01)
finally:
    print("cleaned up")
"""


@pytest.fixture
def open_terminal(tmp_path):
    opened = []

    def open_terminal(*arguments, prefix=(), **options):
        opened.append(Terminal([*prefix, *OPPROF, *arguments], cwd=tmp_path, **options))
        return opened[-1]

    yield open_terminal
    for terminal in opened:
        if terminal.process.poll() is None:
            for descendant in psutil.Process(terminal.process.pid).children(recursive=True):
                descendant.kill()
        terminal.close()


def test_input_goes_to_the_program_and_output_is_printed_on_leaving(open_terminal):
    terminal = open_terminal("top", "--", *python(ASKING))
    terminal.wait_for("asked", "running", "› name?")
    terminal.type("4")
    terminal.wait_for("tty True 80", "goes to the program")
    terminal.type("quinn 1\r")
    terminal.wait_for("hello quinn 1", "exited 5")
    terminal.type("1")
    terminal.wait_for("Calls", "asked")  # the figures stay up
    terminal.type("/sq/1\r")  # in one burst, of keys that are commands too
    terminal.wait_for("filter: sq/1", "q quit")
    terminal.type("q")
    status, printed = terminal.finish()
    assert status == 5 and printed.endswith("tty True 80\r\nname? quinn 1\r\nhello quinn 1\r\n")


def test_quitting_asks_and_then_interrupts_the_program(open_terminal, snapshot):
    terminal = open_terminal("top", "-o", snapshot, "--", *python(LOOPING))
    terminal.wait_for("nap ")
    terminal.type("\x03")
    terminal.wait_for("End it and quit?")
    terminal.type("n")
    wait_for(lambda: "End it" not in terminal.text)
    terminal.type("q")
    terminal.wait_for("End it and quit?", "running")
    terminal.type("y")
    status, printed = terminal.finish()
    assert status == -signal.SIGINT and "cleaned up" in printed and "KeyboardInterrupt" in printed
    assert opprof.load(snapshot).processes[0].exit_code == 130


def test_a_program_that_fails_at_once_shows_its_error(open_terminal):
    terminal = open_terminal("top", "--", *python("import no_such_module"))
    terminal.wait_for("ModuleNotFoundError", "exited 1")
    terminal.type("q")
    assert terminal.finish()[0] == 1


@pytest.mark.parametrize("number", [signal.SIGSTOP, signal.SIGKILL, signal.SIGTERM, signal.SIGHUP])
def test_a_chatty_program_runs_on_without_the_screen(open_terminal, tmp_path, snapshot, number):
    go, done = tmp_path / "go", tmp_path / "done"
    terminal = open_terminal(
        "top", "-o", snapshot, "--", *program_command("chatty", go, done, 50_000)
    )
    terminal.wait_for("waiting as")
    helpers = psutil.Process(terminal.process.pid).children(recursive=True)
    terminal.process.send_signal(number)
    if number != signal.SIGSTOP:
        assert terminal.process.wait(60) == -number
    go.touch()
    wait_for(done.exists)

    if number == signal.SIGSTOP:
        terminal.process.send_signal(signal.SIGCONT)
        terminal.wait_for("exited 0", "50,000")
        terminal.type("q")
        assert terminal.finish()[1].count("\r\nline ") == 50_000
        assert calls(opprof.load(snapshot)) == {"print": 50_000}
    wait_for(lambda: not any(map(is_running, helpers)))


def test_closing_the_terminal_leaves_a_snapshot_that_says_it_is_partial(open_terminal, snapshot):
    terminal = open_terminal("top", "-o", snapshot, "--", *python(LOOPING))
    terminal.wait_for("nap ")
    helpers = psutil.Process(terminal.process.pid).children(recursive=True)
    terminal.process.send_signal(signal.SIGHUP)
    terminal.finish()
    for helper in helpers:
        with contextlib.suppress(psutil.NoSuchProcess):
            helper.kill()
    assert opprof.load(snapshot).complete is False
    browsing = open_terminal("top", snapshot)
    browsing.wait_for("nap ", "The recording is partial")
    assert browsing.text.splitlines()[0].rstrip().endswith("partial")


def is_running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_a_question_to_the_terminal_is_answered_and_not_repeated_on_leaving(open_terminal):
    code = "import os, tty; tty.setcbreak(0); os.write(1, b'\\033[6n'); print(os.read(0, 20))"
    terminal = open_terminal("top", "--", *python(code))
    terminal.wait_for("exited 0")
    terminal.type("q")
    assert "[1;1R" in terminal.finish()[1] and b"\x1b[6n" not in terminal.output


def test_redirected_streams_stay_the_programs(open_terminal, tmp_path):
    (tmp_path / "in").write_text("from a file\n")
    redirect = ("sh", "-c", 'exec "$@" <in 2>errors', "sh")
    code = "import opprof, sys\nwith opprof.op('read'): print(input(), file=sys.stderr)"
    terminal = open_terminal("top", "--", *python(code), prefix=redirect)
    terminal.wait_for("exited 0", "Calls")
    terminal.type("q")
    assert terminal.finish()[0] == 0 and (tmp_path / "errors").read_text() == "from a file\n"


def test_no_color_means_no_colour(open_terminal):
    terminal = open_terminal("demo", "--repeat", 20, env={"NO_COLOR": "1"})
    terminal.wait_for("cos_sim", "exited 0", "▓", "█")
    terminal.type("\r?")
    terminal.wait_for("Keys")
    assert not re.search(rb"\x1b\[(\d+;)*([34][0-8]|9[0-7]|10[0-7])[;m]", terminal.output)


def test_an_exported_snapshot_opens_on_screen(open_terminal, tmp_path):
    live = open_terminal("demo", "--repeat", 20)
    live.wait_for("exited 0")
    live.type("e")
    live.wait_for("Saved the whole run")
    [exported] = tmp_path.glob("*.opprof")
    browsing = open_terminal("top", exported, size=(200, 50))
    browsing.wait_for("saved", "fused_embedding_seq_pool", " 320 ", "Calls by latency")
    browsing.type("q")
    assert browsing.finish()[0] == 0


def test_a_baseline_file_adds_a_live_change_column(open_terminal, snapshot):
    builders.profile({"nap": builders.totals([1000] * 20)}).save(snapshot)
    terminal = open_terminal("top", "--baseline", snapshot, "--", *python(LOOPING))
    terminal.wait_for("Change", "nap ", "×")
    assert re.search(r"nap .* [\d,]{5,}×", terminal.text)  # 10 ms against 1 µs


def test_a_file_is_replayed_to_its_end(open_terminal, snapshot):
    opprof.Profile((builders.gpu_process(),)).save(snapshot)
    terminal = open_terminal("top", "--replay", snapshot)
    terminal.wait_for("replay")
    terminal.type("2>>>>>")
    terminal.wait_for("■ replayed", "40.0 µs on the GPU", "GPU 0 busy 39%")
    terminal.type("q")
    assert terminal.finish()[0] == 0


def test_a_file_without_events_cannot_be_replayed(snapshot):
    builders.profile({"nap": builders.totals([1000])}).save(snapshot)
    assert_one_message(cli("top", "--replay", snapshot), "no single events", "without --replay")
