"""The levels of CuPy's real memory pools, on the simulated device."""

import pytest

from tests.support.cupy_device import Cases

# Recording begins with the first op, and this one allocates nothing.
BEGIN = "raw((1,), (1,), ())"
OWN_POOL = "pool = cupy.cuda.MemoryPool()"


@pytest.fixture(scope="module")
def cupy():
    with Cases() as program:
        yield program
        program.assert_ends_well()


def test_each_allocation_and_release_is_an_event_as_a_memory_hook_sees_them(cupy):
    seen = cupy.observe(
        BEGIN,
        "with Listener() as listener:",
        "  for size in range(1, 1500): x = cupy.empty(size, 'f'); y = x + x; y.sum()",
        "  del x, y",
    )
    heard = cupy.value("listener.levels")
    assert len(heard) >= 6 * 1499 and seen["levels"] == {("CuPy pool", 0): heard}


def test_each_pool_and_device_has_a_lane(cupy):
    seen = cupy.observe(
        f"{BEGIN}; {OWN_POOL}; other = cupy.cuda.MemoryPool()",
        "first = pool.malloc(1); second = other.malloc(1024)",
        "with cupy.cuda.Device(1): third = other.malloc(2048)",
        "del first, second, third",
    )
    assert seen["levels"] == {
        ("CuPy pool", 0): [512, 0],
        ("CuPy pool 2", 0): [1024, 0],
        ("CuPy pool", 1): [2048, 0],
    }


def test_blocks_from_before_are_in_the_level_and_other_threads_release_them(cupy):
    cupy.run(OWN_POOL, "blocks = [pool.malloc(512) for _ in range(3)]")
    seen = cupy.observe(
        BEGIN, "in_threads(lambda: blocks.append(pool.malloc(512)), 1); in_threads(blocks.pop, 4)"
    )
    assert seen["levels"] == {("CuPy pool", 0): [2048, 1536, 1024, 512, 0]}


def test_a_block_is_released_once_and_an_empty_one_never(cupy):
    seen = cupy.observe(
        f"{BEGIN}; {OWN_POOL}; pool.malloc(0); kept = pool.malloc(512); block = pool.malloc(512)",
        "block.mem.free(); block.mem.free(); del block",
    )
    assert seen["levels"] == {("CuPy pool", 0): [512, 1024, 512]}


def test_pools_are_not_kept_alive_and_their_lanes_are_used_again(cupy):
    seen = cupy.observe(
        BEGIN,
        f"for _ in range(100): {OWN_POOL}; x = pool.malloc(1); del pool",
        "was_freed = x.mem.pool() is None; del x",
    )
    assert seen["levels"] == {("CuPy pool", 0): [512] * 100} and cupy.value("was_freed")


def test_the_programs_own_allocator_is_used_and_timed(cupy):
    seen = cupy.observe(
        "sizes = []",
        "def allocate(size):",
        "  sizes.append(size); return cupy.cuda.MemoryPointer(cupy.cuda.Memory(size), 0)",
        "with cupy.cuda.using_allocator(allocate): a + a; in_force = cupy.cuda.get_allocator()",
    )
    assert "alloc" in seen["phases"]["add"] and not seen["levels"]
    assert cupy.value("sizes, in_force is allocate") == ([256], True)
