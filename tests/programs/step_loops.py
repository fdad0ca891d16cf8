"""Runs loops of many shapes, each in a profile() block: `step_loops.py FRAMEWORK FOLDER`.

Each loop's snapshot goes into the folder, and its own stopwatch into times.json there. The parts
sleep, so that each takes a large share of a step on any machine.
"""

import itertools
import json
import sys
import time
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import numpy as np

import opprof

FRAMEWORK, FOLDER = sys.argv[1], Path(sys.argv[2])
IS_TORCH = FRAMEWORK == "torch"
lib = __import__(FRAMEWORK)
data = lib.utils.data if IS_TORCH else lib.io
Layer = lib.nn.Module if IS_TORCH else lib.nn.Layer
PAUSE_S = 0.25  # of work that belongs to no step
X = lib.ones([2, 4])

times_s = Counter()


@contextmanager
def timed(part):
    start = time.perf_counter()
    yield
    times_s[part] += time.perf_counter() - start


class Samples(data.Dataset):
    def __init__(self, count):
        self.count = count

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        time.sleep(0.004)
        return np.ones(4, "float32")


class Model(Layer):
    def __init__(self):
        super().__init__()
        self.linear = lib.nn.Linear(4, 4)
        self.linear.weight.register_hook(lambda gradient: time.sleep(0.004))
        self.seconds = 0.002

    def forward(self, x):
        time.sleep(self.seconds)
        return lib.tanh(self.linear(x))


def optimizer_for(model):
    if IS_TORCH:
        optimizer = lib.optim.Adam(model.parameters())
        optimizer.register_step_post_hook(lambda *_: time.sleep(0.003))
        return optimizer
    return lib.optimizer.Adam(parameters=model.parameters())


def loader(batches, **options):
    return data.DataLoader(Samples(batches), batch_size=1, **options)


def train(model, optimizer, x):
    optimizer.zero_grad()
    model(x).sum().backward()
    optimizer.step()


def validate(model, batches):
    model.eval()
    with lib.no_grad():
        for x in batches:
            lib.sin(model(x))
    time.sleep(PAUSE_S)
    model.train()


def plain(model, optimizer):
    with timed("whole"):
        batches = iter(loader(30))  # the loader's line
        for _ in range(30):
            with timed("input"):
                x = next(batches)
            with timed("forward"):
                loss = model(x).sum()
            with timed("backward"):
                loss.backward()
            time.sleep(0.002)
            with timed("optimizer"):
                optimizer.step()
                optimizer.zero_grad()


def slow_start(model, optimizer):
    for index, x in enumerate(loader(12)):
        time.sleep(4 * PAUSE_S * (index == 0))
        train(model, optimizer, x)


def no_loader(model, optimizer):
    model(X)
    time.sleep(PAUSE_S)
    with timed("whole"):
        for _ in range(8):
            train(model, optimizer, X)


def accumulating(model, optimizer):
    with timed("whole"):
        for index, x in enumerate(loader(12), 1):
            model(x).sum().backward()
            if index % 3 == 0:
                optimizer.step()
                optimizer.zero_grad()


def accumulating_across_epochs(model, optimizer):
    batches = (x for _ in range(6) for x in loader(2))
    with timed("whole"):
        for index, x in enumerate(batches, 1):
            model(x).sum().backward()
            if index % 3 == 0:
                optimizer.step()


def gan(model, optimizer, epochs=None):
    critic = Model()
    critics_optimizer = optimizer_for(critic)
    for batches in epochs or (loader(4), loader(4)):
        with timed("whole"):
            for real in batches:
                critics_optimizer.zero_grad()
                critic(real).sum().backward()
                fake = model(X)
                critic(fake.detach()).sum().backward()
                critics_optimizer.step()
                optimizer.zero_grad()
                critic(fake).sum().backward()
                optimizer.step()


def gan_without_loader(model, optimizer):
    gan(model, optimizer, [[X] * 8])


def validating(model, optimizer):
    validate(model, loader(3))
    for _ in range(2):
        with timed("whole"):
            for x in loader(4):
                train(model, optimizer, x)
        validate(model, loader(3))


def validating_within_an_epoch(model, optimizer):
    for index, x in enumerate(loader(8)):
        train(model, optimizer, x)
        if index == 2:
            validate(model, loader(3))
        if index == 5:
            validate(model, itertools.islice(loader(9), 3))


def validating_with_read_ahead(model, optimizer):
    for index, x in enumerate(loader(8)):
        train(model, optimizer, x)
        if index == 3:
            validate(model, list(loader(3)))


def validating_without_loader(model, optimizer):
    for _ in range(2):
        for _ in range(4):
            train(model, optimizer, X)
        validate(model, [X] * 3)


def acting_in_each_iteration(model, optimizer):
    for _ in range(8):
        model.eval()
        lib.sin(model(X))
        model.train()
        train(model, optimizer, X)


def changing_optimizer(model, optimizer):
    for each in (optimizer, optimizer_for(model)):
        for _ in range(4):
            train(model, each, X)


def no_optimizer(model, optimizer):
    with timed("whole"):
        for x in loader(8):
            model(x).sum().backward()


def unseen_forward(model, optimizer):
    model(X)
    for x in loader(8):
        model.forward(x).sum().backward()


def inference(model, optimizer):
    with timed("whole"):
        for x in loader(8):
            model(x)


def one_sample(model, optimizer):
    x = next(iter(loader(8)))
    for _ in range(8):
        with timed("whole"):
            model(x)
        lib.sin(x)


def serving_after_a_check(model, optimizer):
    model(X).sum().backward()
    model.seconds = 0.05
    while opprof_run.result().steps.kind != "model" and times_s["whole"] < 30:
        with timed("whole"):
            model(X)


def marked(model, optimizer):
    for _ in range(4):
        with timed("whole"), opprof.step():
            train(model, optimizer, X)
            train(model, optimizer, X)


def generating(model, optimizer):
    language_model = lib.nn.Sequential(lib.nn.Embedding(9, 4), model)
    for _ in range(3):
        for length in (7, 1, 1, 1, 1):
            model.seconds = 0.05 if length > 1 else 0.001
            language_model(lib.ones([2, length], dtype=lib.int64))


def closure(model, optimizer):
    def passes():
        optimizer.zero_grad()
        model(X).sum().backward()

    with timed("whole"):
        for _ in range(8):
            optimizer.step(passes)


def scripted(model, optimizer):
    for _ in range(8):
        SCRIPTED(X)


def predictor(model, optimizer):
    session = lib.inference.create_predictor(lib.inference.Config(str(FOLDER), "saved"))
    for _ in range(8):
        session.run([X])


def executor(model, optimizer):
    lib.enable_static()
    program, startup = lib.static.Program(), lib.static.Program()
    with lib.static.program_guard(program, startup):
        loss = lib.static.nn.fc(lib.static.data("x", [2, 4]), 4).sum()
        lib.optimizer.SGD().minimize(loss)
    runner = lib.static.Executor()
    runner.run(startup)
    for _ in range(7):
        runner.run(program, {"x": np.ones((2, 4), "float32")}, [loss])


LOOPS = [
    *(plain, no_loader, accumulating, gan, gan_without_loader, validating),
    *(validating_within_an_epoch, validating_without_loader, acting_in_each_iteration),
    *(changing_optimizer, no_optimizer, inference, one_sample, serving_after_a_check, marked),
    *(slow_start, unseen_forward, accumulating_across_epochs, validating_with_read_ahead),
    *(generating, *([closure, scripted] if IS_TORCH else [predictor, executor])),
]

if IS_TORCH:
    SCRIPTED = lib.jit.trace(lib.nn.Sequential(lib.nn.Linear(4, 4)), X)
else:
    spec = [lib.static.InputSpec([2, 4])]
    lib.jit.save(lib.nn.Linear(4, 4), str(FOLDER / "saved"), spec)
stopwatches = {}
for loop in LOOPS:
    times_s.clear()
    new_model = Model()
    new_optimizer = optimizer_for(new_model)
    with opprof.profile() as opprof_run:
        loop(new_model, new_optimizer)
    opprof_run.result().save(FOLDER / f"{loop.__name__}.opprof")
    stopwatches[loop.__name__] = dict(times_s)
(FOLDER / "times.json").write_text(json.dumps(stopwatches))
