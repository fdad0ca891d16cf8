"""The table of frameworks. A new one needs a row here and a folder in adapters/.

The agent, the viewer and the build all read this file, so it imports nothing.
"""


class Framework:
    def __init__(
        self,
        number: int,
        *,
        library: str = "",
        more_packages: tuple[str, ...] = (),
        probe: str = "",
        has_shapes: bool = False,
        has_memory: bool = False,
    ) -> None:
        self.number = number  # tags its ops in the segment, where 0 stands for marks
        self.library = library  # a file that it maps, up to the first dot, for the process list
        self.more_packages = more_packages  # besides its own, whose lines are no call sites
        self.probe = probe  # code that runs an op for `opprof doctor`, unless NAME.ones works
        self.has_shapes = has_shapes
        self.has_memory = has_memory  # whether its adapter has a memory.py, for --memory


_ONNXRUNTIME_PROBE = """
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy, onnxruntime, onnxruntime.datasets
model = onnxruntime.datasets.get_example("sigmoid.onnx")
session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
session.run(None, {"x": numpy.ones((3, 4, 5), "float32")})
"""

_JAX_PROBE = """
import jax.numpy
jax.numpy.ones((2, 2)).sum().block_until_ready()
"""

# A key names both the module that the program imports and the adapter's folder.
FRAMEWORKS = {
    "torch": Framework(1, library="libtorch_cpu", has_shapes=True, has_memory=True),
    "paddle": Framework(2, library="libpaddle", has_memory=True),
    "cupy": Framework(3, library="_cub_reduction", more_packages=("cupyx",)),
    "onnxruntime": Framework(4, library="onnxruntime_pybind11_state", probe=_ONNXRUNTIME_PROBE),
    "numpy": Framework(5, has_shapes=True, has_memory=True),
    "jax": Framework(6, library="libjax_common", more_packages=("jaxlib",), probe=_JAX_PROBE),
}

# Modules that run models with no adapter to see their ops, and what the verdict calls them.
UNSEEN_FRAMEWORKS = {
    "tensorflow": "TensorFlow",
    "tflite_runtime": "TensorFlow Lite",
    "ai_edge_litert": "LiteRT",
    "mxnet": "MXNet",
    "mindspore": "MindSpore",
    "oneflow": "OneFlow",
    "mlx.core": "MLX",
    "tinygrad": "tinygrad",
    "openvino": "OpenVINO",
    "tensorrt": "TensorRT",
    "tvm": "TVM",
    "llama_cpp": "llama.cpp",
    "ctranslate2": "CTranslate2",
}

MARKS = "user"  # what stands in a framework's place for the program's own marks
NAME_BY_NUMBER = {0: MARKS} | {each.number: name for name, each in FRAMEWORKS.items()}
PACKAGES = (*FRAMEWORKS, *(name for each in FRAMEWORKS.values() for name in each.more_packages))


def chosen_frameworks(names: str | list[str]) -> tuple[str, ...]:
    """Checks a user's list of frameworks. Marks are always recorded, so "none" is a valid list."""
    listed = [name.strip() for name in (names.split(",") if isinstance(names, str) else names)]
    if unknown := [name for name in listed if name not in (*FRAMEWORKS, MARKS, "none")]:
        raise ValueError(
            f"{unknown[0]!r} is no framework that opprof knows. "
            f"Choose from {', '.join(FRAMEWORKS)}, or none for marks alone"
        )
    return tuple(name for name in FRAMEWORKS if name in listed)
