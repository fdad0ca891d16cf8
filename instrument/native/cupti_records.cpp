#include "cupti_records.h"

#include <iterator>

#include "cupti_calls.h"
#include "cupti_library.h"
#include "gpu_ring.h"
#include "recording.h"
#include "segment.h"
#include "threads.h"

namespace opprof {
namespace {

using Kernel = CUpti_ActivityKernel10;
using Copy = CUpti_ActivityMemcpy6;
using PeerCopy = CUpti_ActivityMemcpyPtoP4;
using Memset = CUpti_ActivityMemset4;
using Memory = CUpti_ActivityMemory4;
using Call = CUpti_ActivityAPI;

// Records grow from version to version, but these fields lie alike from CUDA 12.0 to 13.5. No other
// field may be read.
#define OPPROF_AT(type, field, offset) static_assert(offsetof(type, field) == offset)
#define OPPROF_TRANSFER(type, correlation_offset) \
  OPPROF_AT(type, bytes, 8);                      \
  OPPROF_AT(type, start, 16);                     \
  OPPROF_AT(type, end, 24);                       \
  OPPROF_AT(type, deviceId, 32);                  \
  OPPROF_AT(type, streamId, 40);                  \
  OPPROF_AT(type, correlationId, correlation_offset)
OPPROF_AT(Kernel, start, 16);
OPPROF_AT(Kernel, end, 24);
OPPROF_AT(Kernel, deviceId, 40);
OPPROF_AT(Kernel, streamId, 48);
OPPROF_AT(Kernel, gridX, 52);
OPPROF_AT(Kernel, gridZ, 60);
OPPROF_AT(Kernel, blockX, 64);
OPPROF_AT(Kernel, blockZ, 72);
OPPROF_AT(Kernel, correlationId, 92);
OPPROF_AT(Kernel, name, 104);
OPPROF_TRANSFER(Copy, 44);
OPPROF_AT(Copy, copyKind, 4);
OPPROF_TRANSFER(PeerCopy, 60);
OPPROF_AT(PeerCopy, srcDeviceId, 44);
OPPROF_AT(PeerCopy, dstDeviceId, 52);
OPPROF_TRANSFER(Memset, 44);
OPPROF_AT(Memory, memoryOperationType, 4);
OPPROF_AT(Memory, memoryKind, 8);
OPPROF_AT(Memory, correlationId, 12);
OPPROF_AT(Memory, bytes, 24);
OPPROF_AT(Memory, timestamp, 32);
OPPROF_AT(Memory, deviceId, 52);
OPPROF_AT(Call, cbid, 4);
OPPROF_AT(Call, start, 8);
OPPROF_AT(Call, end, 16);
OPPROF_AT(Call, threadId, 28);
OPPROF_AT(Call, correlationId, 32);

// By CUpti_ActivityMemcpyKind.
constexpr const char* kDirections[] = {"",     "HtoD", "DtoH", "HtoA", "AtoH", "AtoA",
                                       "AtoD", "DtoA", "DtoD", "HtoH", "PtoP"};
static_assert(std::size(kDirections) == CUPTI_ACTIVITY_MEMCPY_KIND_PTOP + 1);

decltype(&cuptiActivityGetNextRecord) next_record;

void count(uint64_t& losses) { __atomic_fetch_add(&losses, 1, __ATOMIC_RELAXED); }

template <typename Work>
GpuRecord* add_work(GpuBatch& batch, GpuRecordKind kind, const Work& work, const char* name) {
  if (work.start == 0 || work.end < work.start) {
    count(segment->gpu.untimed);
    return nullptr;
  }
  if (!counts_gpu_work_from(work.start)) return nullptr;
  GpuRecord& record = batch.add(kind, work.start, work.end, name);
  record.correlation = work.correlationId;
  record.device = static_cast<uint16_t>(work.deviceId);
  record.lane = work.streamId;
  return &record;
}

void add_kernel(GpuBatch& batch, const Kernel& kernel) {
  const char* name = kernel.name != nullptr ? kernel.name : "";
  if (GpuRecord* record = add_work(batch, GpuRecordKind::kKernel, kernel, name)) {
    const int32_t sizes[2][3] = {{kernel.gridX, kernel.gridY, kernel.gridZ},
                                 {kernel.blockX, kernel.blockY, kernel.blockZ}};
    for (size_t axis = 0; axis < 3; ++axis) {
      record->grid[axis] = static_cast<uint32_t>(sizes[0][axis]);
      record->block[axis] = static_cast<uint16_t>(sizes[1][axis]);
    }
  }
}

void add_copy(GpuBatch& batch, const Copy& copy) {
  const char* direction = kDirections[copy.copyKind < std::size(kDirections) ? copy.copyKind : 0];
  if (GpuRecord* record = add_work(batch, GpuRecordKind::kMemcpy, copy, direction)) {
    record->bytes = copy.bytes;
    record->source = record->destination = kNoDevice;
  }
}

void add_peer_copy(GpuBatch& batch, const PeerCopy& copy) {
  if (GpuRecord* record = add_work(batch, GpuRecordKind::kMemcpy, copy, "PtoP")) {
    record->bytes = copy.bytes;
    record->source = static_cast<uint16_t>(copy.srcDeviceId);
    record->destination = static_cast<uint16_t>(copy.dstDeviceId);
  }
}

void add_memset(GpuBatch& batch, const Memset& memset) {
  if (GpuRecord* record = add_work(batch, GpuRecordKind::kMemset, memset, "")) {
    record->bytes = memset.bytes;
  }
}

void add_memory(GpuBatch& batch, const Memory& memory) {
  const bool is_on_device = memory.memoryKind >= CUPTI_ACTIVITY_MEMORY_KIND_DEVICE;
  if (!is_on_device || memory.timestamp == 0 || !is_past_warmup(memory.timestamp)) return;
  const bool is_free = memory.memoryOperationType == CUPTI_ACTIVITY_MEMORY_OPERATION_TYPE_RELEASE;
  GpuRecord& record = batch.add(is_free ? GpuRecordKind::kFree : GpuRecordKind::kAllocation,
                                memory.timestamp, memory.timestamp);
  record.correlation = memory.correlationId;
  record.device = static_cast<uint16_t>(memory.deviceId);
  record.bytes = memory.bytes;
}

void add_call(GpuBatch& batch, const Call& call) {
  const bool is_driver = call.kind == CUPTI_ACTIVITY_KIND_DRIVER;
  const char* name = name_of_traced_call(is_driver, call.cbid);
  if (name == nullptr || call.start == 0 || call.end < call.start) return;
  GpuRecord& record = batch.add(GpuRecordKind::kCall, call.start, call.end, name);
  record.correlation = call.correlationId;
  record.lane = call.threadId;
  record.source = entry_of_thread(call.threadId);
}

template <typename Record>
const Record& as(const CUpti_Activity* record) {
  return *reinterpret_cast<const Record*>(record);
}

void add(GpuBatch& batch, const CUpti_Activity* record) {
  switch (record->kind) {
    case CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL:
      return add_kernel(batch, as<Kernel>(record));
    case CUPTI_ACTIVITY_KIND_MEMCPY:
      return add_copy(batch, as<Copy>(record));
    case CUPTI_ACTIVITY_KIND_MEMCPY2:
      return add_peer_copy(batch, as<PeerCopy>(record));
    case CUPTI_ACTIVITY_KIND_MEMSET:
      return add_memset(batch, as<Memset>(record));
    case CUPTI_ACTIVITY_KIND_MEMORY2:
      return add_memory(batch, as<Memory>(record));
    case CUPTI_ACTIVITY_KIND_RUNTIME:
    case CUPTI_ACTIVITY_KIND_DRIVER:
      return add_call(batch, as<Call>(record));
    default:
      return;
  }
}

}  // namespace

bool prepare_record_reading() {
  next_record = OPPROF_FIND(cupti_handle, cuptiActivityGetNextRecord);
  return next_record != nullptr;
}

void read_records(uint8_t* buffer, size_t valid_bytes) {
  GpuBatch batch;
  CUpti_Activity* record = nullptr;
  CUptiResult result;
  while ((result = next_record(buffer, valid_bytes, &record)) == CUPTI_SUCCESS) add(batch, record);
  if (result != CUPTI_ERROR_MAX_LIMIT_REACHED) count(segment->gpu.broken_buffers);
}

}  // namespace opprof
