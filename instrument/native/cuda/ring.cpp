#include "cuda/ring.h"

#include <cstring>
#include <initializer_list>

#include "base/atomics.h"
#include "base/hash_index.h"
#include "core/segment.h"

namespace opprof {
namespace {

HashIndex<uint16_t, kMaxGpuNames> name_index;  // 0 is a reserved name, which is never looked up
uint32_t pool_used = 0;
uint64_t working_devices = 0;
bool is_open = false;
pthread_mutex_t ring_mutex = PTHREAD_MUTEX_INITIALIZER;

bool is_work(uint16_t kind) { return kind <= static_cast<uint16_t>(GpuRecordKind::kMemset); }

uint16_t append(std::string_view text, uint16_t kind) {
  Gpu& gpu = segment->gpu;
  const auto number = static_cast<uint16_t>(gpu.name_count);
  memcpy(gpu.name_pool + pool_used, text.data(), text.size());
  gpu.names[number] = {pool_used, static_cast<uint16_t>(text.size()), kind, 0, 0};
  pool_used += static_cast<uint32_t>(text.size());
  publish(gpu.name_count, number + 1);
  return number;
}

// Looks a name up by its text, because CUPTI does not say how long its pointers stay valid. Once
// the table is full, a new name gets the entry that `reset_names` has reserved for its kind.
uint16_t intern(const char* name, uint16_t kind) {
  const Gpu& gpu = segment->gpu;
  const std::string_view text{name, strnlen(name, kMaxGpuNameBytes)};
  const auto [slot, known] = name_index.find(hash_of(text), [&](uint16_t number) {
    const GpuName& entry = gpu.names[number];
    return entry.kind == kind && entry.length == text.size() &&
           memcmp(gpu.name_pool + entry.offset, text.data(), text.size()) == 0;
  });
  if (known != 0) return known;
  if (gpu.name_count == kMaxGpuNames || pool_used + text.size() > kGpuNamePoolBytes) return kind;
  slot = append(text, kind);
  return slot;
}

void reset_names() {
  name_index.clear();
  pool_used = 0;
  working_devices = 0;
  for (const char* name :
       {"(other kernels)", "(other copies)", "(other memsets)", "(other calls)"}) {
    append(name, static_cast<uint16_t>(segment->gpu.name_count));
  }
}

void write(GpuRecord& record, const char* name) {
  Gpu& gpu = segment->gpu;
  if (name != nullptr) record.name = intern(name, record.kind);
  if (is_work(record.kind)) {
    gpu.names[record.name].calls += 1;
    gpu.names[record.name].total_ns += record.duration_ns;
    publish(working_devices, working_devices | uint64_t{1} << record.device % 64);
  }
  gpu.records[gpu.records_written % kGpuRecords] = record;
  publish(gpu.records_written, gpu.records_written + 1);
}

}  // namespace

void open_gpu_ring() {
  pthread_mutex_lock(&ring_mutex);
  if (segment->gpu.name_count == 0) reset_names();
  publish(is_open, true);
  pthread_mutex_unlock(&ring_mutex);
}

bool is_gpu_ring_open() { return load(is_open); }

void close_gpu_ring() {
  pthread_mutex_lock(&ring_mutex);
  publish(is_open, false);
  pthread_mutex_unlock(&ring_mutex);
}

void close_gpu_ring_after_fork() {
  pthread_mutex_init(&ring_mutex, nullptr);
  is_open = false;
}

uint64_t devices_with_work() { return load(working_devices); }

void GpuBatch::publish_all() {
  pthread_mutex_lock(&ring_mutex);
  if (is_open) {
    uint64_t& sequence = segment->gpu.sequence;
    publish(sequence, sequence + 1);
    __atomic_thread_fence(__ATOMIC_RELEASE);
    for (size_t index = 0; index < count_; ++index) write(records_[index], names_[index]);
    publish(sequence, sequence + 1);
  }
  pthread_mutex_unlock(&ring_mutex);
  count_ = 0;
}

}  // namespace opprof
