"""Attaching to programs that use torch and Paddle."""

import os
import sys

from tests.support.helpers import OPPROF, assert_adds_up, calls, cli, program_command, run, wait_for
from tests.support.running import hooked_slots

TORCH = "import torch; torch.set_num_threads(1); x = torch.ones(8, 8)"
LINEAR = "torch.nn.functional.linear(x, x)"


def test_torch_without_opprof_installed_and_a_thread_from_before(start, attach, tmp_path):
    # PYTHONPATH does not run the .pth file of an editable install, and None stops any other.
    run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "bare"])
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(p for p in sys.path if "site-p" in p)}
    program = start(interpreter=tmp_path / "bare" / "bin" / "python", env=environment)
    program.do(
        f"sys.modules['opprof'] = None; {TORCH}; go = threading.Event()",
        f"def work():\n {LINEAR}; go.wait()\n for _ in range(1000): {LINEAR}",
        "worker = threading.Thread(target=work); worker.start(); time.sleep(0.2)",
        "0",
    )
    assert hooked_slots(program.pid) == 0
    viewer = attach(program.pid)
    assert hooked_slots(program.pid) > 100
    program.do("go.set(); worker.join(); y = x + x", "0")
    profile = viewer.detach()
    assert calls(profile) == {"aten::linear": 1000, "aten::add": 1}
    assert profile.ops["aten::add"].infershape_ns and profile.ops["aten::linear"].compute_ns
    assert_adds_up(profile)
    assert hooked_slots(program.pid) == 0, "leaving an idle process takes the hooks out"

    viewer = attach(program.pid, "--nested")
    program.do(f"y = {LINEAR}", "0")
    assert {"aten::linear": 1, "aten::mm": 1}.items() <= calls(viewer.detach()).items()

    viewer = attach(program.pid)
    viewer.kill()
    viewer.communicate()
    wait_for(lambda: program.do(f"int({LINEAR}.sum())") == 512 and not hooked_slots(program.pid))
    program.assert_ends_well()


def test_a_program_that_imports_torch_later_or_is_importing_it(start, attach):
    early, midway = start(), start()
    first = attach(early.pid)
    pause_in_the_import = (
        "def pause(event, arguments):\n"
        " if event == 'import' and arguments[0] == 'torch.fft': print(0, flush=True); input()"
    )
    early.tell(TORCH, "0")
    midway.do(pause_in_the_import, "sys.addaudithook(pause)", TORCH, "0")
    second = attach(midway.pid)
    midway.do("go on")
    early.answer()
    for program, viewer in ((early, first), (midway, second)):
        program.do(f"for _ in range(10): {LINEAR}", "0")
        profile = viewer.detach()
        assert profile.ops["aten::linear"].calls == 10 and not profile.warnings
        program.assert_ends_well()


def test_paddle_and_what_doctor_says_of_it(start, attach):
    program = start()
    step = "int(paddle.matmul(x, x).sum())"
    program.do("import paddle; x = paddle.ones([8, 8])", step)
    for _ in range(2):
        viewer = attach(program.pid)
        assert program.do(f"[{step} for _ in range(10)]") == [512] * 10
        matmul = viewer.detach().ops["matmul"]
        assert matmul.calls == 10 and matmul.infershape_ns and matmul.compute_ns
    program.tell(f"while True: {step}", "0")
    result = cli("doctor", "--pid", program.pid)
    found = {line[5:].split()[0]: line for line in result.stdout.splitlines() if line[0] != " "}
    assert result.returncode == 0 and found["torch"].endswith("Not imported.")
    assert found["paddle"].startswith("ok") and "infershape, compute" in found["paddle"]


def test_doctor_tries_each_thing():
    result = cli("doctor")
    found = {line[5:].split()[0]: line for line in result.stdout.splitlines() if line[0] != " "}
    assert (result.returncode, result.stderr) == (0, "")
    assert all(found[each].startswith("ok") for each in ("Launching", "Attaching"))
    assert all("infershape, compute" in found[each] for each in ("torch", "paddle"))
    assert all("Seen: ops, compute." in found[each] for each in ("onnxruntime", "numpy"))
    assert found["cupy"].startswith("ok") or "pass their self-tests, but no op" in found["cupy"]


def test_doctor_names_the_cause_and_the_fix(tmp_path):
    for name in ("torch", "paddle"):
        (tmp_path / f"{name}.py").write_text("raise ImportError('libfoo.so is missing')")
    without_ptrace = program_command("seccomp_filter", 101, "deny")
    result = run([*without_ptrace, *OPPROF, "doctor"], env={"PYTHONPATH": str(tmp_path)})
    said = " ".join(result.stdout.split())
    assert "FAIL Attaching a security policy" in said and "opprof top -- COMMAND" in said
    assert "FAIL torch It does not run (ImportError: libfoo.so is missing)" in said


def test_training_steps_are_found_in_an_epoch_that_began_earlier(start, attach):
    program = start()
    program.do(
        f"{TORCH}; model = torch.nn.Linear(8, 8); adam = torch.optim.Adam(model.parameters())",
        "batches = iter(torch.utils.data.DataLoader([x] * 9)); loss = model(next(batches)).sum()",
        "0",
    )
    viewer = attach(program.pid)
    program.do(
        "loss.backward(); adam.step()",
        "for batch in batches: model(batch).sum().backward(); adam.step()",
        "0",
    )
    steps = viewer.detach().steps
    assert (steps.kind, steps.count) == ("training", 8)
    assert all(steps.split_ns[part] for part in ("input", "forward", "backward", "optimizer"))
    program.assert_ends_well()
