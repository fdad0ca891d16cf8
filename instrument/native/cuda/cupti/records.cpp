#include "cuda/cupti/records.h"

#include <cstring>
#include <iterator>

#include "core/recording.h"
#include "core/segment.h"
#include "core/threads.h"
#include "cuda/cupti/calls.h"
#include "cuda/cupti/clock.h"
#include "cuda/cupti/library.h"
#include "cuda/cupti/structs.h"
#include "cuda/ring.h"

namespace opprof {
namespace {

using namespace cupti;

// Indexed by CUpti_ActivityMemcpyKind.
constexpr const char* kDirections[] = {"",     "HtoD", "DtoH", "HtoA", "AtoH", "AtoA",
                                       "AtoD", "DtoA", "DtoD", "HtoH", "PtoP"};
static_assert(std::size(kDirections) == CUPTI_ACTIVITY_MEMCPY_KIND_PTOP + 1);

bool are_graph_launches_trusted = true;

// The records of one buffer.
struct Batch : GpuBatch {
  const CuptiClock clock = CuptiClock::current();
};

void count(uint64_t& losses) { __atomic_fetch_add(&losses, 1, __ATOMIC_RELAXED); }

template <typename Work>
GpuRecord* add_work(Batch& batch, GpuRecordKind kind, const Work& work, const char* name) {
  const auto time = batch.clock.convert(work.start, work.end);
  if (!time) {
    count(segment->gpu.untimed);
    return nullptr;
  }
  if (!counts_gpu_work_from(time->start_ns)) return nullptr;
  GpuRecord& record = batch.add(kind, time->start_ns, time->end_ns, name);
  record.graph = work.graphId;
  record.node = work.graphId != 0 ? work.graphNodeId : 0;
  if (work.graphId == 0 || load(are_graph_launches_trusted)) {
    record.correlation = work.correlationId;
  }
  record.device = static_cast<uint16_t>(work.deviceId);
  record.lane = work.streamId;
  return &record;
}

void add_kernel(Batch& batch, const Kernel& kernel) {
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

// Pageable copies have the names that torch.profiler gives them.
const char* name_of(const Copy& copy) {
  constexpr auto kPageable = CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE;
  if (copy.copyKind == CUPTI_ACTIVITY_MEMCPY_KIND_HTOD && copy.srcKind == kPageable) {
    return "HtoD (Pageable -> Device)";
  }
  if (copy.copyKind == CUPTI_ACTIVITY_MEMCPY_KIND_DTOH && copy.dstKind == kPageable) {
    return "DtoH (Device -> Pageable)";
  }
  return kDirections[copy.copyKind < std::size(kDirections) ? copy.copyKind : 0];
}

void add_copy(Batch& batch, const Copy& copy) {
  if (GpuRecord* record = add_work(batch, GpuRecordKind::kMemcpy, copy, name_of(copy))) {
    record->bytes = copy.bytes;
    record->source = record->destination = kNoDevice;
  }
}

void add_peer_copy(Batch& batch, const PeerCopy& copy) {
  if (GpuRecord* record = add_work(batch, GpuRecordKind::kMemcpy, copy, "PtoP")) {
    record->bytes = copy.bytes;
    record->source = static_cast<uint16_t>(copy.srcDeviceId);
    record->destination = static_cast<uint16_t>(copy.dstDeviceId);
  }
}

void add_memset(Batch& batch, const Memset& memset) {
  if (GpuRecord* record = add_work(batch, GpuRecordKind::kMemset, memset, "")) {
    record->bytes = memset.bytes;
  }
}

void add_memory(Batch& batch, const Memory& memory) {
  const bool is_on_device = memory.memoryKind >= CUPTI_ACTIVITY_MEMORY_KIND_DEVICE;
  const auto time = batch.clock.convert(memory.timestamp, memory.timestamp);
  if (!is_on_device || !time || !is_past_warmup(time->start_ns)) return;
  const bool is_free = memory.memoryOperationType == CUPTI_ACTIVITY_MEMORY_OPERATION_TYPE_RELEASE;
  GpuRecord& record = batch.add(is_free ? GpuRecordKind::kFree : GpuRecordKind::kAllocation,
                                time->start_ns, time->start_ns);
  record.correlation = memory.correlationId;
  record.device = static_cast<uint16_t>(memory.deviceId);
  record.bytes = memory.bytes;
}

void add_call(Batch& batch, const Call& call) {
  const bool is_driver = call.kind == CUPTI_ACTIVITY_KIND_DRIVER;
  const char* name = name_of_traced_call(is_driver, call.cbid);
  const auto time = name != nullptr ? batch.clock.convert(call.start, call.end) : std::nullopt;
  if (!time) return;
  GpuRecord& record = batch.add(GpuRecordKind::kCall, time->start_ns, time->end_ns, name);
  // A wrong id may belong to another launch, whose kernel would then be attributed to this one.
  if (load(are_graph_launches_trusted) || strstr(name, "GraphLaunch") == nullptr) {
    record.correlation = call.correlationId;
  }
  record.lane = call.threadId;
  record.source = entry_of_thread(call.threadId);
}

template <typename Record>
const Record& as(const CUpti_Activity* record) {
  return *reinterpret_cast<const Record*>(record);
}

void add(Batch& batch, const CUpti_Activity* record) {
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

void prepare_record_reading(bool trusts_graph_launches) {
  publish(are_graph_launches_trusted, trusts_graph_launches);
}

void read_records(uint8_t* buffer, size_t valid_bytes) {
  Batch batch;
  CUpti_Activity* record = nullptr;
  const auto next_record = OPPROF_FIND(cuptiActivityGetNextRecord);
  CUptiResult result;
  while ((result = call_if_found(next_record, buffer, valid_bytes, &record)) == CUPTI_SUCCESS) {
    add(batch, record);
  }
  if (result != CUPTI_ERROR_MAX_LIMIT_REACHED) count(segment->gpu.broken_buffers);
}

}  // namespace opprof
