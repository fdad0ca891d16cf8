import numpy as np
import pytest

import opprof
from opprof.demo import operators
from opprof.demo.framework import ShapeError, Tensor
from tests.support.helpers import calls, cli

CALLS_PER_RUN = {
    "hash": 12,
    "fused_embedding_seq_pool": 16,
    "sequence_enumerate": 12,
    "fc": 2,
    "sum": 2,
    "softsign": 2,
    "cos_sim": 1,
}
WORDS = Tensor(np.array([[1], [2], [3], [4], [5]]), np.array([0, 3, 5]))


def test_caching_shapes_skips_only_cos_sims_inference_and_keeps_the_result(snapshot):
    scores = set()
    for flags, cos_sim_inferences in (((), 25), (("--cache-shapes",), 1)):
        result = cli("demo", "--repeat", 25, "-o", snapshot, *flags)
        assert result.returncode == 0 and "fused_embedding_seq_pool" in result.stdout
        scores.add(result.stdout.splitlines()[0])
        profile = opprof.load(snapshot)
        expected = {name: 25 * count for name, count in CALLS_PER_RUN.items()}
        assert calls(profile) == expected
        inferences = {name: op.phases["infershape"].calls for name, op in profile.ops.items()}
        assert inferences == expected | {"cos_sim": cos_sim_inferences}
    assert len(scores) == 1


def test_enumeration_stops_at_the_end_of_each_sequence():
    grams = operators.SequenceEnumerate(2)(WORDS)
    assert grams.data.tolist() == [[1, 2], [2, 3], [3, 0], [4, 5], [5, 0]]


def test_pooling_adds_each_sequences_embeddings():
    table = np.arange(12, dtype=np.float32).reshape(6, 2)
    assert operators.FusedEmbeddingSeqPool(table)(WORDS).data.tolist() == [[12, 15], [18, 20]]


def test_cos_sim_computes_cosines_and_checks_shapes():
    x, y = Tensor(np.array([[3.0, 4.0], [0.0, -2.0]])), Tensor(np.array([[0.0, 1.0]]))
    assert operators.CosSim()(x, y).data == pytest.approx(np.array([[0.8], [-1.0]]))
    with pytest.raises(ShapeError, match="one length"):
        operators.CosSim()(x, Tensor(np.ones((2, 3))))
