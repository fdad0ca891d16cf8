"""Runs known numbers of ops in Ray's tasks and actors: `cluster.py FOLDER_WITH_RAY`.

Each adds a line to ran.tsv in the working folder, because Ray may run a task more than once.
"""

import importlib
import os
import sys
import time

import numpy as np

UNSEEN = "a replaced PYTHONPATH"
_LOG = os.path.abspath("ran.tsv")


def _note(case: str, op: str, calls: int) -> None:
    with open(_LOG, "a") as log:
        log.write(f"{case}\t{os.getpid()}\t{op}\t{calls}\n")


def in_numpy(case: str, calls: int) -> None:
    values = np.ones(64)
    for _ in range(calls):
        np.arctan(values)
    _note(case, "numpy.arctan", calls)


def in_torch(case: str, calls: int) -> None:
    import torch

    values = torch.ones(64)
    for _ in range(calls):
        torch.erf(values)
    _note(case, "aten::erf", calls)


class Actor:
    def in_numpy(self, case: str, calls: int) -> None:
        in_numpy(case, calls)

    def in_torch(self, case: str, calls: int) -> None:
        in_torch(case, calls)


class AsyncActor:
    async def in_numpy(self, case: str, calls: int) -> None:
        in_numpy(case, calls)


def _with_path(path: str) -> dict[str, dict[str, str]]:
    return {"env_vars": {"PYTHONPATH": path}}


def main() -> None:
    folder = sys.argv[1]
    sys.path.append(folder)
    os.environ["PYTHONPATH"] += os.pathsep + folder
    ray = importlib.import_module("ray")
    print("Ray", ray.__version__, flush=True)
    ray.init(
        address="local",
        num_cpus=2,
        include_dashboard=False,
        object_store_memory=100 * 2**20,
        _node_ip_address="127.0.0.1",
        _temp_dir=os.getcwd(),
    )
    task, actor = ray.remote(in_numpy), ray.remote(Actor).remote()
    cases = {
        "NumPy tasks": task,
        "torch tasks": ray.remote(in_torch),
        "a worker for each task": ray.remote(max_calls=1)(in_numpy),
        "a runtime_env": task.options(runtime_env={"env_vars": {"STAGE": "test"}}),
        "a longer PYTHONPATH": task.options(runtime_env=_with_path("${PYTHONPATH}:/nowhere")),
        "an actor that is killed": actor.in_torch,
        "a threaded actor": ray.remote(Actor).options(max_concurrency=4).remote().in_numpy,
        "an asyncio actor": ray.remote(AsyncActor).remote().in_numpy,
    }
    for case, function in cases.items():
        ray.get([function.remote(case, 1000 + each) for each in range(4)])
    # This one cannot be recorded. It lives on for long enough that opprof must say so.
    unseen = ray.remote(Actor).options(runtime_env=_with_path(folder)).remote()
    ray.get(unseen.in_numpy.remote(UNSEEN, 1))
    time.sleep(5)
    in_numpy("the driver", 17)
    ray.kill(actor)
    ray.shutdown()


if __name__ == "__main__":
    main()
