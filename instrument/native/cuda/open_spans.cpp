#include "cuda/open_spans.h"

#include <algorithm>

#include "core/threads.h"
#include "cuda/ring.h"

namespace opprof {
namespace {

// The margin is longer than a thread takes from reading the clock to publishing a span.
constexpr uint64_t kMarginNs = 1'000'000;

void add(GpuBatch& batch, GpuRecordKind kind, const ThreadState& thread, uint64_t start_ns,
         NameId name, size_t depth) {
  GpuRecord& record = batch.add(kind, start_ns, start_ns);
  record.name = name;
  record.lane = thread.slot;
  record.bytes = depth;
}

// The thread keeps running, so a span is reported only if it is unchanged after being read.
void report_ops(GpuBatch& batch, const ThreadState& thread) {
  for (uint32_t depth = 0; depth < std::min<uint32_t>(load(thread.depth), kMaxDepth); ++depth) {
    const OpFrame& frame = thread.frames[depth];
    const uint64_t start_ns = load(frame.resumed_ns);
    const NameId name = load(frame.name);
    const bool counts = load(frame.epoch) != 0;
    if (counts && depth < load(thread.depth) && load(frame.resumed_ns) == start_ns) {
      add(batch, GpuRecordKind::kOpenOp, thread, start_ns, name, depth);
    }
  }
}

void report_ranges(GpuBatch& batch, const ThreadState& thread) {
  for (uint32_t slot = 0; slot < load(thread.range_slots_used); ++slot) {
    const OpenRange& range = thread.ranges[slot];
    const uint64_t serial = load(range.serial), start_ns = load(range.start_ns);
    const NameId name = load(range.name);
    if (serial != 0 && !load(range.is_suspended) && load(range.serial) == serial) {
      add(batch, GpuRecordKind::kOpenRange, thread, start_ns, name, slot);
    }
  }
}

}  // namespace

void report_open_spans() {
  const uint64_t watermark_ns = monotonic_ns() - kMarginNs;
  GpuBatch batch;
  for (const ThreadState* thread = first_thread(); thread != end_of_threads(); ++thread) {
    if (!load(thread->in_use)) continue;
    report_ops(batch, *thread);
    report_ranges(batch, *thread);
  }
  batch.add(GpuRecordKind::kWatermark, watermark_ns, watermark_ns);
}

}  // namespace opprof
