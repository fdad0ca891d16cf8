#include "adapters/cupy/pools.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <optional>
#include <utility>

#include "adapters/cupy/cython_attribute.h"
#include "core/memory_levels.h"

namespace opprof::cupy {
namespace {

// Between two queries of a slow pool, its level is a running sum. That can be off by a block that
// another thread was allocating at the time, so the pool is queried again periodically.
constexpr uint32_t kChangesBetweenQueries = 1024;

struct Lane {
  PyObject* pool;  // an owned weak reference
  uint64_t bytes;
  uint32_t changes_since_query;
  uint16_t device;
  uint8_t name_length;
  char name[24];
};

CythonAttribute address_of, size_of, device_of, pool_of;
PyObject* used_bytes = nullptr;
bool query_is_cheap = false;
bool is_watching = false;
PyObject* expected = nullptr;  // not owned: its release clears this

Lane* lanes = nullptr;
size_t lane_count = 0;

// Converts a Python int, and steals the reference to it.
std::optional<uint64_t> as_count(PyObject* number) {
  const OwnedObject owned{number};
  const long long count = number != nullptr ? PyLong_AsLongLong(number) : -1;
  if (count >= 0) return static_cast<uint64_t>(count);
  PyErr_Clear();
  return std::nullopt;
}

bool is_alive(PyObject* weak_pool) {
  return OwnedObject{PyObject_CallNoArgs(weak_pool)} != Py_None;
}

// Calls the pool's used_bytes(), which may release the GIL.
std::optional<uint64_t> ask(PyObject* weak_pool) {
  const OwnedObject pool{PyObject_CallNoArgs(weak_pool)};
  if (pool == nullptr || pool == Py_None) return std::nullopt;
  return as_count(PyObject_CallFunctionObjArgs(used_bytes, pool.get(), nullptr));
}

Lane* find_lane(PyObject* weak_pool) {
  Lane* const end = lanes + lane_count;
  Lane* lane = std::find_if(lanes, end, [=](const Lane& each) { return each.pool == weak_pool; });
  return lane != end ? lane : nullptr;
}

// A new pool takes over the lane of a dead one, so that names and memory stay bounded.
[[gnu::cold, gnu::noinline]] Lane* add_lane(const Block& block) {
  unsigned number = 1;
  for (Lane* lane = lanes; lane != lanes + lane_count; ++lane) {
    if (lane->device != block.device) continue;
    if (!is_alive(lane->pool)) {
      Py_DECREF(lane->pool);
      lane->pool = Py_NewRef(block.pool);
      return lane;
    }
    ++number;
  }
  auto* more = static_cast<Lane*>(realloc(lanes, (lane_count + 1) * sizeof(Lane)));
  if (more == nullptr) return nullptr;
  lanes = more;
  Lane& lane = lanes[lane_count++] = {Py_NewRef(block.pool), 0, 0, block.device, 0, {}};
  const int length = number == 1 ? snprintf(lane.name, sizeof lane.name, "CuPy pool")
                                 : snprintf(lane.name, sizeof lane.name, "CuPy pool %u", number);
  lane.name_length = static_cast<uint8_t>(length);
  return &lane;
}

Lane* refreshed_lane(const Block& block) {
  const std::optional<uint64_t> bytes = ask(block.pool);
  if (!bytes || !is_watching) return nullptr;
  Lane* lane = find_lane(block.pool);
  if (lane == nullptr) lane = add_lane(block);
  if (lane != nullptr) {
    lane->bytes = *bytes;
    lane->changes_since_query = 0;
  }
  return lane;
}

void record(const Lane* lane) {
  ThreadState* thread = lane != nullptr && is_recording() ? this_thread() : nullptr;
  if (thread != nullptr) {
    record_level(*thread, {lane->name, lane->name_length}, lane->device, lane->bytes);
  }
}

// The result has no pool unless `memory` is a PooledMemory that has been filled in. Only a running
// sum needs the size.
Block read_block(PyObject* memory) {
  const std::optional<uint64_t> bytes = query_is_cheap ? 0 : as_count(size_of.of(memory));
  const std::optional<uint64_t> device = as_count(device_of.of(memory));
  const OwnedObject pool{pool_of.of(memory)};
  if (!bytes || !device || pool == nullptr || !PyWeakref_CheckRefExact(pool.get())) return {};
  return {Py_NewRef(pool.get()), *bytes, static_cast<uint16_t>(*device)};
}

}  // namespace

void watch_pools(const PoolAccess& access, bool used_bytes_is_cheap) {
  if (used_bytes == nullptr) {
    address_of.bind(access.address);
    size_of.bind(access.size);
    device_of.bind(access.device);
    pool_of.bind(access.pool);
    used_bytes = Py_NewRef(access.used_bytes);
  }
  query_is_cheap = used_bytes_is_cheap;
  is_watching = true;
}

void forget_pools() {
  is_watching = false;
  expected = nullptr;
  while (lane_count > 0) Py_DECREF(lanes[--lane_count].pool);
}

bool pools_self_test(PyObject* block_class, PyObject* pointer_class) {
  const auto make = [](PyObject* of) { return PyObject_CallMethod(of, "__new__", "O", of); };
  const auto is_expected = [](PyObject* block) { return block != nullptr && block == expected; };
  const OwnedObject block{make(block_class)};
  const bool passed = is_expected(block) && OwnedObject{make(pointer_class)} != nullptr &&
                      expected == nullptr && is_expected(OwnedObject{make(block_class)});
  PyErr_Clear();
  return passed && expected == nullptr;
}

void expect_allocation(PyObject* memory) {
  if (is_watching) expected = memory;
}

Block begin_release(PyObject* memory) {
  if (memory == expected) expected = nullptr;
  if (!is_watching || !is_recording()) return {};
  const SavedException exception;
  // Were a getter to take a reference and drop it, a dying object would be deallocated twice.
  Py_SET_REFCNT(memory, Py_REFCNT(memory) + 1);
  const bool was_released = as_count(address_of.of(memory)).value_or(0) == 0;
  const Block block = was_released ? Block{} : read_block(memory);
  Py_SET_REFCNT(memory, Py_REFCNT(memory) - 1);
  return block;
}

void record_expected_allocation() {
  PyObject* const memory = std::exchange(expected, nullptr);
  if (memory == nullptr || !is_recording()) return;
  const SavedException exception;
  const Block block = read_block(memory);
  const OwnedObject pool{block.pool};
  if (pool == nullptr) return;
  Lane* lane = query_is_cheap ? nullptr : find_lane(pool);
  if (lane != nullptr && ++lane->changes_since_query < kChangesBetweenQueries) {
    lane->bytes += block.bytes;
  } else {
    lane = refreshed_lane(block);
  }
  record(lane);
}

void record_release(const Block& block) {
  const OwnedObject pool{block.pool};
  if (pool == nullptr) return;
  const SavedException exception;
  if (query_is_cheap) return record(refreshed_lane(block));
  // A slow pool's used_bytes() takes a lock, which the code that a garbage collection interrupts
  // may hold.
  if (Lane* lane = find_lane(pool); lane != nullptr && is_alive(pool)) {
    lane->bytes -= std::min(lane->bytes, block.bytes);
    record(lane);
  }
}

}  // namespace opprof::cupy
