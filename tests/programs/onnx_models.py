"""Small ONNX models, as bytes."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

FLOAT, BOOL, INT64 = TensorProto.FLOAT, TensorProto.BOOL, TensorProto.INT64
value = helper.make_tensor_value_info


def node(kind, inputs, output, name=None, **attributes):
    name = f"/{output}/{kind}" if name is None else name
    return helper.make_node(kind, inputs.split(), output.split(), name, **attributes)


def serialized(nodes, inputs, outputs, **constants):
    weights = [numpy_helper.from_array(array, name) for name, array in constants.items()]
    graph = helper.make_graph(nodes, "model", inputs, outputs, weights)
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 15)])
    return model.SerializeToString()


def branching():
    """Has nodes that get fused, one that gets folded, an If, a Loop and a Scan."""

    def branch(kind):
        return helper.make_graph(
            [node(kind, "dense", kind)], kind, [], [value(kind, FLOAT, [4, 4])]
        )

    loop_body = helper.make_graph(
        [node("Identity", "go", "again"), node("Tanh", "carried", "turned")],
        "loop",
        [value("turn", INT64, []), value("go", BOOL, []), value("carried", FLOAT, [4, 4])],
        [value("again", BOOL, []), value("turned", FLOAT, [4, 4])],
    )
    scan_body = helper.make_graph(
        [node("Softsign", "row", "softened")],
        "scan",
        [value("row", FLOAT, [4])],
        [value("softened", FLOAT, [4])],
    )
    nodes = [
        node("Conv", "image filter", "filtered"),
        node("Relu", "filtered", "active"),
        node("Reshape", "active square", "flat"),
        node("Sqrt", "weights", "folded"),
        node("MatMul", "flat folded", "product"),
        node("Add", "product bias", "biased"),
        node("Relu", "biased", "dense"),
        node("If", "choice", "chosen", then_branch=branch("Sin"), else_branch=branch("Cos")),
        helper.make_node("Loop", ["turns", "", "chosen"], ["looped"], "/loop", body=loop_body),
        node("Scan", "looped", "scanned", body=scan_body, num_scan_inputs=1),
        node("Abs", "image", "aside", name=""),
    ]
    return serialized(
        nodes,
        [value("image", FLOAT, [1, 1, 6, 6]), value("choice", BOOL, [])],
        [value("scanned", FLOAT, [4, 4]), value("aside", FLOAT, [1, 1, 6, 6])],
        filter=np.full((1, 1, 3, 3), 0.1, np.float32),
        square=np.array([4, 4]),
        weights=np.eye(4, dtype=np.float32),
        bias=np.ones(4, np.float32),
        turns=np.array(3),
    )


def chain(kind, names):
    nodes = [node(kind, f"v{index}", f"v{index + 1}", name) for index, name in enumerate(names)]
    return serialized(nodes, [value("v0", FLOAT, [4])], [value(f"v{len(names)}", FLOAT, [4])])


def fallible():
    """Reshape throws when the shape does not fit, and Gather returns an error for a wrong index."""
    nodes = [node("Reshape", "data shape", "shaped"), node("Gather", "shaped index", "picked")]
    inputs = [value("data", FLOAT, ["n"]), value("shape", INT64, [1]), value("index", INT64, [1])]
    return serialized(nodes, inputs, [value("picked", FLOAT, [1])])


def write_cases(folder):
    """For onnx_cases.py. Two chains have kernels of one class, and so of one size."""
    (folder / "branching.onnx").write_bytes(branching())
    for number, kind in enumerate(("Floor", "Ceil", "Floor")):
        names = [f"chain{number}.{index}" for index in range(5)]
        (folder / f"chain{number}.onnx").write_bytes(chain(kind, names))


def node_counts(profile):
    """In the form in which onnx_cases.py prints them."""
    [process] = profile.processes
    totals = process.breakdowns.totals
    nodes = {key: each for key, each in totals.items() if key.kind == "module"}
    return sorted([key.op.name, key.value, each.whole.calls] for key, each in nodes.items())
