"""Runs models in awkward ways, and prints what ONNX Runtime's own profiler has counted.

onnx_cases.py FOLDER [minilm]: FOLDER has the models, so that this needs onnxruntime alone.
"""

import json
import os
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime

folder = Path(sys.argv[1])
nodes, runs, sums = Counter(), 0, []


def open_session(name, scratch, *, parallel=False):
    options = onnxruntime.SessionOptions()
    options.enable_profiling = True
    options.profile_file_prefix = os.path.join(scratch, "profile")
    options.intra_op_num_threads = 2 if name == "minilm" else 1
    options.add_session_config_entry("session.inter_op.allow_spinning", "0")
    if parallel:
        options.execution_mode = onnxruntime.ExecutionMode.ORT_PARALLEL
        options.inter_op_num_threads = 2
    path = str(folder / f"{name}.onnx")
    return onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])


def close(session):
    global runs
    for event in json.loads(Path(session.end_profiling()).read_text()):
        runs += event["name"] == "model_run"
        if event["cat"] == "Node" and event["name"].endswith("_kernel_time"):
            nodes[event["args"]["op_name"], event["name"].removesuffix("_kernel_time")] += 1


def image(number):
    return {"image": np.full((1, 1, 6, 6), number, np.float32), "choice": np.array(number % 3 == 0)}


def run_in_every_way(session):
    values = {name: onnxruntime.OrtValue.ortvalue_from_numpy(a) for name, a in image(1).items()}
    sums.append(float(session.run_with_ort_values(["scanned"], values)[0].numpy().sum()))
    binding = session.io_binding()
    for name, each in values.items():
        binding.bind_ortvalue_input(name, each)
    binding.bind_output("scanned")
    session.run_with_iobinding(binding)
    sums.append(float(binding.copy_outputs_to_cpu()[0].sum()))


def run_concurrently(session, feeds):
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda feed: session.run(None, feed), feeds)
        sums.extend(float(outputs[0].sum()) for outputs in results)


def sentence(length):
    ones = np.ones((1, length), np.int64)
    return {"input_ids": ones * 2000, "attention_mask": ones, "token_type_ids": ones * 0}


with tempfile.TemporaryDirectory() as scratch:
    for parallel in (False, True):
        if "minilm" in sys.argv[2:]:
            session = open_session("minilm", scratch, parallel=parallel)
            run_concurrently(session, map(sentence, range(4, 24)))
            close(session)
        session = open_session("branching", scratch, parallel=parallel)
        run_in_every_way(session)
        run_concurrently(session, map(image, range(60)))
        close(session)
    for turn in range(30):
        session = open_session(f"chain{turn % 3}", scratch)
        sums.append(float(session.run(None, {"v0": np.ones(4, np.float32)})[0].sum()))
        close(session)
        del session

counts = [[kind, name, calls] for (kind, name), calls in nodes.items()]
print(json.dumps({"version": onnxruntime.__version__, "nodes": counts, "runs": runs, "sums": sums}))
