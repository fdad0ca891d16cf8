"""Lines, layers and shapes in a program that was running already, and taking them out again."""

from tests.support.helpers import wait_for


def split(profile, by, op):
    return {row.group: row.calls for row in profile.rows(by) if row.name == op}


def is_hooked(program, function):
    pointer = "ctypes.c_size_t.from_address(id({}) + offset).value".format
    return program.do(
        "import ctypes; offset = ctypes.c_size_t.from_address(id(type(lambda: 0)) + 56).value",
        f"{pointer(function)} != {pointer('os.makedirs')}",
    )


def test_torch_with_no_flag_in_the_middle_of_a_models_call(start, attach):
    program = start("accept")
    program.do(
        "import torch; from torch import nn; torch.set_num_threads(1); x = torch.ones(1, 2)",
        "class Waits(nn.Module):\n def forward(self, x): entered.set(); go.wait(); return x",
        "block = nn.Sequential(Waits(), nn.Linear(2, 2)); model = nn.Sequential(block, nn.Tanh())",
        "entered, go = threading.Event(), threading.Event()",
        "worker = threading.Thread(target=model, args=(x,)); worker.start(); entered.wait()",
        "0",
    )
    first = attach(program.pid)
    program.do("go.set(); worker.join(); model(x)", "0")
    profile = first.detach()
    assert len(profile.ops) == 2
    assert split(profile, "module", "aten::linear") == {"0.1": 2}
    assert split(profile, "module", "aten::tanh") == {"1": 2}
    assert split(profile, "shape", "aten::tanh") == {"float32[1,2]": 2}
    assert profile.steps.count == 1 and not profile.warnings
    wait_for(lambda: not is_hooked(program, "nn.Module.__call__"))

    plain = attach(program.pid)
    program.do("model(x)", "0")
    second = attach(program.pid, "--sites")
    program.do("model(x)", "if not (child := os.fork()): model(x); os._exit(0)", "os.wait()[1]")
    profile = second.detach()
    assert split(profile, "module", "aten::tanh") == {"1": 3}
    assert split(profile, "shape", "aten::tanh") == {"float32[1,2]": 3}
    plain.detach()
    program.assert_ends_well()


def test_paddles_layers_of_a_model_from_before(start, attach):
    program = start()
    program.do(
        "import paddle; from paddle import nn; x = paddle.ones([1, 2])",
        "model = nn.Sequential(('body', nn.Sequential(nn.Tanh())), ('head', nn.Sigmoid()))",
        "0",
    )
    viewer = attach(program.pid)
    program.do("for _ in range(5):\n y = model(x)\n nn.MSELoss()(y, x)", "0")
    profile = viewer.detach()
    assert split(profile, "module", "tanh") == {"body.0": 5}
    assert split(profile, "module", "sigmoid") == {"head": 5}
    assert split(profile, "site", "sigmoid") == {"<string>:2": 5}
    assert (profile.steps.kind, profile.steps.count) == ("model", 5)
    wait_for(lambda: not is_hooked(program, "nn.Layer.__call__"))
