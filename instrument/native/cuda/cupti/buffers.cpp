#include "cuda/cupti/buffers.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstring>

#include "base/atomics.h"
#include "base/clock.h"
#include "cuda/cupti/records.h"
#include "cuda/cupti/tools.h"

namespace opprof {
namespace {

// CUPTI withholds a buffer that has an unfinished record, and on a busy GPU the newest buffer
// always has one. So the size of buffers follows the rate of records, and each covers only a short
// time. At the lowest rates, the number of records is limited instead of the size.
constexpr size_t kMinBufferBytes = 8 << 10, kMaxBufferBytes = 256 << 10;
constexpr size_t kRecordBytes = 128, kMinRecords = 4;
constexpr uint32_t kRequestsBeforeGrowing = 8;

// Declining a request crashes some versions of CUPTI, so this is far more than they ever hold. A
// buffer takes memory only once it has been filled.
constexpr size_t kMaxBuffers = 4096;

struct Buffer {
  uint8_t* memory;
  uint64_t requested_ns;  // 0 unless CUPTI holds it
  bool is_taken;
};

Buffer buffers[kMaxBuffers];
size_t next_size = kMinRecords * kRecordBytes;
uint32_t requests = 0;
bool has_traffic = false;

uint8_t* take_buffer() {
  for (Buffer& buffer : buffers) {
    if (load(buffer.is_taken) || !replace(buffer.is_taken, false, true)) continue;
    if (buffer.memory == nullptr) {
      const int flags = MAP_PRIVATE | MAP_ANONYMOUS;
      void* memory = mmap(nullptr, kMaxBufferBytes, PROT_READ | PROT_WRITE, flags, -1, 0);
      if (memory == MAP_FAILED) {
        publish(buffer.is_taken, false);
        return nullptr;
      }
      publish(buffer.memory, memory);
    }
    memset(buffer.memory, 0, sizeof(CUpti_ActivityKind));
    publish(buffer.requested_ns, monotonic_ns());
    return buffer.memory;
  }
  return nullptr;
}

}  // namespace

void prepare_buffers() {
  for (Buffer& buffer : buffers) {
    if (load(buffer.requested_ns) != 0) publish(buffer.requested_ns, 0);
  }
}

void on_buffer_requested(uint8_t** buffer, size_t* size, size_t* max_records) {
  publish(has_traffic, true);
  if (__atomic_add_fetch(&requests, 1, __ATOMIC_RELAXED) % kRequestsBeforeGrowing == 0) {
    publish(next_size, std::min(load(next_size) * 2, kMaxBufferBytes));
  }
  const size_t wanted = load(next_size);
  *buffer = take_buffer();
  *size = *buffer != nullptr ? std::max(wanted, kMinBufferBytes) : 0;
  *max_records = wanted < kMinBufferBytes ? wanted / kRecordBytes : 0;
}

void on_buffer_completed(CUcontext context, uint32_t stream, uint8_t* memory, size_t size,
                         size_t valid_bytes) {
  if (memory == nullptr) return;
  const auto matches = [memory](const Buffer& each) { return load(each.memory) == memory; };
  Buffer* buffer = std::find_if(buffers, buffers + kMaxBuffers, matches);
  if (buffer == buffers + kMaxBuffers) {
    if (const auto owner = tools_buffer_callback())
      owner(context, stream, memory, size, valid_bytes);
    return;
  }
  publish(has_traffic, true);
  if (valid_bytes != 0) read_records(memory, valid_bytes);
  publish(buffer->requested_ns, 0);
  publish(buffer->is_taken, false);
}

bool adjust_buffer_size() {
  if (__atomic_exchange_n(&requests, 0, __ATOMIC_RELAXED) < 2) {
    publish(next_size, std::max(load(next_size) / 2, kMinRecords * kRecordBytes));
  }
  return __atomic_exchange_n(&has_traffic, false, __ATOMIC_RELAXED);
}

// CUPTI may hold an empty spare buffer. Every record begins with its kind, which is never 0.
uint64_t withheld_since_ns() {
  uint64_t since_ns = UINT64_MAX;
  for (const Buffer& buffer : buffers) {
    const uint64_t requested_ns = load(buffer.requested_ns);
    if (requested_ns != 0 && load(*reinterpret_cast<const uint32_t*>(buffer.memory)) != 0) {
      since_ns = std::min(since_ns, requested_ns);
    }
  }
  return since_ns;
}

void release_idle_buffers() {
  for (Buffer& buffer : buffers) {
    if (load(buffer.memory) == nullptr || !replace(buffer.is_taken, false, true)) continue;
    madvise(buffer.memory, kMaxBufferBytes, MADV_DONTNEED);
    publish(buffer.is_taken, false);
  }
}

}  // namespace opprof
