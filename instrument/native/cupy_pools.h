// The bytes in use in each of CuPy's memory pools, as an event for every allocation and release.
// All of it needs the GIL, and leaves an exception that is under way as it is.
#pragma once

#include <cstdint>

struct _object;

namespace opprof::cupy {

// In the order in which adapters/cupy_pools.py passes them. All but the last are descriptors.
struct PoolAccess {
  _object* memory_of_pointer;
  _object* address;
  _object* size;
  _object* device;
  _object* pool;
  _object* used_bytes;  // a function of the pool
};

// Where used_bytes() goes through every block, asking after each change would be too slow.
void watch_pools(const PoolAccess& access, bool used_bytes_is_cheap);
void forget_pools();

struct Block {
  _object* pool;  // an owned weak reference, or null if there is nothing to record
  uint64_t bytes;
  uint16_t device;
};

// The PooledMemory may be one that is about to be deallocated.
Block block_in(_object* memory);

void record_allocation(_object* memory_pointer);

// Consumes the block.
void record_release(const Block& block);

}  // namespace opprof::cupy
