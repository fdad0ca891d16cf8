#include "cupti_buffers.h"

#include <sys/mman.h>

#include <algorithm>

#include "atomics.h"
#include "cupti_records.h"

namespace opprof {
namespace {

// CUPTI keeps back a buffer with an unfinished record, and on a busy GPU the newest always has one.
// So a buffer should hold no more than a moment's records, and its size follows their rate.
constexpr size_t kSmallest = 8 << 10, kLargest = 256 << 10;
constexpr uint32_t kRequestsBeforeGrowing = 8;

// Declining a request crashes some versions, so this is far more than they ever hold. Only the
// buffers that have been filled take memory.
constexpr size_t kMostBuffers = 4096;

struct Buffer {
  uint8_t* memory;
  bool is_taken;
};

Buffer buffers[kMostBuffers];
size_t next_size = kSmallest;
uint32_t requests = 0;
bool has_traffic = false;

uint8_t* take_buffer() {
  for (Buffer& buffer : buffers) {
    if (load(buffer.is_taken) || !replace(buffer.is_taken, false, true)) continue;
    if (buffer.memory == nullptr) {
      const int flags = MAP_PRIVATE | MAP_ANONYMOUS;
      void* memory = mmap(nullptr, kLargest, PROT_READ | PROT_WRITE, flags, -1, 0);
      if (memory == MAP_FAILED) {
        publish(buffer.is_taken, false);
        return nullptr;
      }
      publish(buffer.memory, memory);
    }
    return buffer.memory;
  }
  return nullptr;
}

}  // namespace

void on_buffer_requested(uint8_t** buffer, size_t* size, size_t* most_records) {
  publish(has_traffic, true);
  if (__atomic_add_fetch(&requests, 1, __ATOMIC_RELAXED) % kRequestsBeforeGrowing == 0) {
    publish(next_size, std::min(load(next_size) * 2, kLargest));
  }
  *buffer = take_buffer();
  *size = *buffer != nullptr ? load(next_size) : 0;
  *most_records = 0;
}

void on_buffer_completed(CUcontext, uint32_t, uint8_t* memory, size_t, size_t valid_bytes) {
  const auto is_it = [memory](const Buffer& each) { return load(each.memory) == memory; };
  Buffer* buffer = std::find_if(buffers, buffers + kMostBuffers, is_it);
  if (memory == nullptr || buffer == buffers + kMostBuffers) return;  // another tool's
  publish(has_traffic, true);
  if (valid_bytes != 0) read_records(memory, valid_bytes);
  publish(buffer->is_taken, false);
}

bool review_buffers() {
  if (__atomic_exchange_n(&requests, 0, __ATOMIC_RELAXED) < 2) {
    publish(next_size, std::max(load(next_size) / 2, kSmallest));
  }
  return __atomic_exchange_n(&has_traffic, false, __ATOMIC_RELAXED);
}

void release_idle_buffers() {
  for (Buffer& buffer : buffers) {
    if (load(buffer.memory) == nullptr || !replace(buffer.is_taken, false, true)) continue;
    madvise(buffer.memory, kLargest, MADV_DONTNEED);
    publish(buffer.is_taken, false);
  }
}

}  // namespace opprof
