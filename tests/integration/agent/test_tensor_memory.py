"""--memory, against torch's profiler and Paddle's statistics."""

import gc
import json
import random
import subprocess
import threading
from collections import Counter
from pathlib import Path

import pytest
import torch

import opprof
from opprof.instrument import layout
from opprof.instrument.adapters.torch import memory
from opprof.instrument.hooking.library import Library, read_pointer
from tests.support.agent import agent_module
from tests.support.helpers import PROGRAMS, program_command

PARTIAL = "torch tensors made while recording"


@pytest.fixture(autouse=True)
def _keep_other_tests_garbage():
    gc.disable()
    yield
    gc.enable()


def profiled(**options):
    return opprof.profile(memory=True, gpu=False, frameworks="torch", **options)


def by_name(profile):
    return {op and op.name: tuple(sums) for op, sums in profile.tensor_memory.items()}


def lane(process, name, device=None):
    [found] = [each for each in process.counters if (each.name, each.device) == (name, device)]
    return found.values.tolist()


def block(size):
    return torch.empty(size, dtype=torch.uint8)


def test_bytes_per_op_equal_torch_profilers():
    nn = torch.nn
    model = nn.Sequential(nn.Conv2d(3, 4, 3), nn.ReLU(), nn.Flatten(), nn.Linear(144, 9))
    images, threads = torch.ones(2, 3, 8, 8), torch.get_num_threads()
    torch.set_num_threads(1)  # torch's profiler does not see what workers allocate
    own = torch.autograd.profiler.profile(profile_memory=True, use_kineto=True)
    with profiled() as run, own, torch.no_grad():
        for _ in range(3):
            model(images).softmax(-1).sort()[0].median()
    torch.set_num_threads(threads)

    events = own.kineto_results.events()
    ops = sorted((e.start_ns(), -e.end_ns(), e.name()) for e in events if e.name() != "[memory]")
    expected = {}
    for event in (each for each in events if each.name() == "[memory]"):
        around = (name for start, end, name in ops if start <= event.start_ns() <= -end)
        sums = expected.setdefault(next(around, None), [0, 0, 0, 0])
        sums[0 if event.nbytes() > 0 else 2] += 1
        sums[1 if event.nbytes() > 0 else 3] += abs(event.nbytes())
    assert {"aten::conv2d", "aten::linear", "aten::sort", None} <= expected.keys()
    assert by_name(run.result()) == {name: tuple(sums) for name, sums in expected.items()}
    assert lane(run.result().processes[0], PARTIAL)[-1] == 0


def test_older_blocks_other_threads_and_a_new_epoch():
    for _ in range(2):
        older = block(999)
        with profiled() as run:
            blocks = [block(100), block(20)]
            del older
            freeing = threading.Thread(target=blocks.pop)
            freeing.start()
            freeing.join()
        profile = run.result()
        assert by_name(profile) == {"aten::empty": (2, 120, 0, 0), None: (0, 0, 1, 20)}
        assert lane(profile.processes[0], PARTIAL) == [100, 120, 100]
        [warning] = profile.warnings
        assert warning.startswith("1 frees of torch tensors are not counted")
        del blocks


def test_threads_that_trade_blocks_lose_none():
    shared, sizes = [], Counter()

    def trade(seed):
        draw = random.Random(seed)
        for _ in range(5000):
            sizes[seed] += (size := draw.randrange(1, 500))
            shared.insert(draw.randrange(3000), block(size))
            if draw.random() < 0.6:
                shared.pop()

    with profiled() as run:
        threads = [threading.Thread(target=trade, args=(seed,)) for seed in range(4)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        shared.clear()
    total = sum(sizes.values())
    assert by_name(run.result()) == {
        "aten::empty": (20000, total, 0, 0),
        None: (0, 0, 20000, total),
    }
    assert lane(run.result().processes[0], PARTIAL)[-1] == 0


def test_the_lines_and_layers_that_are_alive_at_the_peak():
    model, rows = torch.nn.Sequential(torch.nn.Linear(10, 50)), torch.ones(4, 10)
    with profiled() as run, torch.no_grad():
        block(3000)
        output = model(rows)
        scratch = block(5000)
        del scratch
        late = block(70)
    tensors = run.result().memory_use[0].tensors
    assert [
        (row.source, row.layer, row.bytes_at_peak, row.live_bytes) for row in tensors.lines
    ] == [
        ("return torch.empty(size, dtype=torch.uint8)", None, 5000, late.nbytes),
        ("output = model(rows)", "0", output.nbytes, output.nbytes),
    ]
    [cpu] = tensors.devices
    assert (cpu.peak_bytes, cpu.live_bytes) == (5800, 870)


def test_blocks_past_the_limit_are_counted_as_a_loss():
    count = layout.MAX_TENSOR_BLOCKS + 5000
    with profiled() as run:
        block(0)
        storages = [torch.UntypedStorage(8) for _ in range(count)]
        del storages
        block(70)
    profile = run.result()
    [warning] = [each for each in profile.warnings if "missing from the lane" in each]
    missing = int(warning.split()[0].replace(",", ""))
    assert 5000 <= missing < 8000
    followed = count - missing + 1
    assert by_name(profile)[None] == (count, 8 * count, followed, 8 * followed + 62)
    assert lane(profile.processes[0], PARTIAL)[-3:] == [0, 70, 0]


def test_nothing_is_hooked_unless_asked_for():
    core = Library("libc10.so")

    def slots():
        return [read_pointer(slot.address) for slot in core.call_slots(memory._HOOKS)]

    block(1)
    before = slots()
    with opprof.profile(gpu=False) as run:
        assert slots() == before
        block(1)
    assert run.result().tensor_memory is None
    with profiled():
        assert slots() != before
    assert slots() == before


def test_asking_in_the_middle_of_a_recording_follows_tensors_but_not_ops():
    with opprof.profile(gpu=False, frameworks="torch"), profiled() as run:
        block(1)
    [warning] = run.result().warnings
    assert run.result().tensor_memory is None and "not counted for each op" in warning
    assert run.result().memory_use[0].tensors.devices[0].peak_bytes == 1


def test_an_allocator_that_cannot_be_followed_shows_no_bytes_and_says_why(monkeypatch):
    running = agent_module("adapters.torch.memory")
    monkeypatch.setattr(running, "_DELETE", "_ZN3c107RenamedEv")
    monkeypatch.setattr(running, "prepare", running.prepare.__wrapped__)
    with profiled() as run:
        block(1)
    profile = run.result()
    assert profile.tensor_memory is None and profile.ops["aten::empty"].calls == 1
    [warning] = profile.warnings
    assert "torch's tensor memory is not followed" in warning and "c10::Renamed" in warning


@pytest.fixture(scope="module")
def cuda_allocator(tmp_path_factory):
    library = tmp_path_factory.mktemp("cuda") / "libc10_cuda.so"
    root = Path(torch.__file__).parent
    source = PROGRAMS / "simulated_cuda_allocator.cpp"
    flags = [
        "-std=c++20",
        "-fopenmp",
        "-shared",
        "-fPIC",
        f"-Wl,-soname,{library.name},-rpath,{root}/lib",
    ]
    linking = [f"-I{root}/include", f"-L{root}/lib", "-lc10"]
    subprocess.run(["g++", *flags, source, *linking, "-o", library], check=True)
    return library


def test_a_launched_program_with_a_warm_up_a_fork_a_gpu_and_paddle(record, cuda_allocator):
    if torch.version.cuda:
        pytest.skip("this torch has a CUDA allocator of its own")
    flags = ("--memory", "--warmup", "0.05", "--no-gpu", "--frameworks", "torch,paddle")
    profile, stdout, _ = record(program_command("tensor_memory_cases", cuda_allocator), *flags)
    parent, child = (each for each in profile.processes if each.ops)
    sums = by_name(opprof.Profile((parent,)))
    assert sums["release"] == (0, 0, 1, 1000) and "aten::zeros" not in sums
    in_use = lane(parent, "torch tensors")
    assert in_use[0] == 50_000 and len(in_use) == 4 and in_use[-1] == 50_007
    assert sums["parallel"] == (1, 64, 1, 64) and sums[None][:2] == (2, 128)
    assert len([thread for thread in parent.threads if thread]) == 1
    assert sums["on the gpu"] == (1, 512, 1, 1024)
    assert lane(parent, "torch tensors", device=1) == [4096, 3072]
    assert by_name(opprof.Profile((child,))) == {"in the child": (1, 300, 1, 50_000)}
    assert lane(child, "torch tensors") == [50_300, 300]
    in_child = opprof.Profile((child,)).memory_use[0].tensors.lines
    on_cpu = [
        (row.site, row.bytes_at_peak, row.live_bytes) for row in in_child if row.device is None
    ]
    assert on_cpu == [(None, 50_000, 0), ("tensor_memory_cases.py:32", 300, 300)]

    own = json.loads(stdout.splitlines()[-1])
    assert all(own["net"].values())
    assert {name: sums[name][1] - sums[name][3] for name in own["net"]} == own["net"]
    assert lane(parent, "Paddle tensors")[-1] == own["in_use"]
    assert not profile.warnings


def test_tensors_that_stay_on_a_simulated_gpu_get_advice(record, cuda_allocator):
    if torch.version.cuda:
        pytest.skip("this torch has a CUDA allocator of its own")
    command = program_command("memory_cases", "on_a_gpu", cuda_allocator)
    profile = record(command, "--memory", "--no-gpu").profile
    [advice] = [each for each in profile.advice if each.rule == "memory-growth"]
    assert advice.evidence.startswith("The tensors on GPU 0 grow by 1.00 MB a step.")
    assert "report_block(step, 1_000_000)" in advice.source
