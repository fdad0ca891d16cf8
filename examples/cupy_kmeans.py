"""k-means with CuPy. It needs a GPU, and knows nothing of opprof:

pip install 'cupy-cuda13x[ctk]' '.[cuda13]'
opprof top -- python examples/cupy_kmeans.py
"""

import argparse

import cupy

scatter = cupy.ElementwiseKernel(
    "", "float32 x", "x = sinf(i * 12.9898f) + i % 7", "scatter_points"
)

squared_norm = cupy.ReductionKernel(
    "float32 x", "float32 y", "x * x", "a + b", "y = a", "0", "squared_norm"
)

one_hot = cupy.RawKernel(
    r"""
    extern "C" __global__ void one_hot(const long long* labels, float* out, int n, int k) {
        int cell = blockIdx.x * blockDim.x + threadIdx.x;
        if (cell < n * k) out[cell] = labels[cell / k] == cell % k;
    }
    """,
    "one_hot",
)

BLOCK = 256


def improve(points: cupy.ndarray, centres: cupy.ndarray) -> cupy.ndarray:
    n, k = len(points), len(centres)
    # A point's own norm is the same for every centre, and so does not change which is nearest.
    distances = squared_norm(centres, axis=1) - 2 * (points @ centres.T)
    labels = distances.argmin(axis=1)
    members = cupy.empty((n, k), cupy.float32)
    one_hot((-(-n * k // BLOCK),), (BLOCK,), (labels, members, cupy.int32(n), cupy.int32(k)))
    sizes = cupy.maximum(members.sum(axis=0), 1)
    return (members.T @ points) / sizes[:, None]


def main() -> None:
    parser = argparse.ArgumentParser(description="Cluster some made-up points.")
    parser.add_argument("--points", type=int, default=100_000)
    parser.add_argument("--clusters", type=int, default=7)
    parser.add_argument("--rounds", type=int, default=50_000)
    arguments = parser.parse_args()

    points = scatter(cupy.empty((arguments.points, 32), cupy.float32))
    centres = points[: arguments.clusters]
    for _ in range(arguments.rounds):
        centres = improve(points, centres)
    print(f"{len(centres)} centres, whose coordinates add up to {float(centres.sum()):.1f}")


if __name__ == "__main__":
    main()
