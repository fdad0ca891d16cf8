// The bytes in use in each of CuPy's memory pools, as an event for every allocation and release.
// All of it needs the GIL, and leaves an exception that is under way as it is.
#pragma once

#include <cstdint>

struct _object;

namespace opprof::cupy {

// In the order in which adapters/cupy/pools.py passes them. All but the last are descriptors.
struct PoolAccess {
  _object* address;
  _object* size;
  _object* device;
  _object* pool;
  _object* used_bytes;  // a function of the pool
};

// Where used_bytes() goes through every block, asking after each change would be too slow.
void watch_pools(const PoolAccess& access, bool used_bytes_is_cheap);
void forget_pools();

// With the hooks in: makes an empty object of each class, and returns whether all hooks saw that.
bool pools_self_test(_object* block_class, _object* pointer_class);

struct Block {
  _object* pool;  // an owned weak reference, or null if there is nothing to record
  uint64_t bytes;
  uint16_t device;
};

// A pool makes a blank PooledMemory, fills it in, and at once makes a MemoryPointer to it.
void expect_allocation(_object* memory);
void record_expected_allocation();

// The PooledMemory may be one that is about to be deallocated.
Block begin_release(_object* memory);

// Consumes the block.
void record_release(const Block& block);

}  // namespace opprof::cupy
