// Records the bytes in use in each of CuPy's memory pools, at every allocation and release. All of
// these functions need the GIL, and preserve an exception that is being raised.
#pragma once

#include <cstdint>

struct _object;

namespace opprof::cupy {

// The fields are in the order in which pools.py passes them. All but the last are descriptors.
struct PoolAccess {
  _object* address;
  _object* size;
  _object* device;
  _object* pool;
  _object* used_bytes;  // a function of the pool
};

// In versions whose used_bytes() visits every block, calling it after each change would be too
// slow.
void watch_pools(const PoolAccess& access, bool used_bytes_is_cheap);
void forget_pools();

// Creates an empty object of each class, and returns whether all the installed hooks saw that.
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

// Records the release, and drops the block's reference to its pool.
void record_release(const Block& block);

}  // namespace opprof::cupy
