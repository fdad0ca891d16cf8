#include "cupti_tracing.h"

#include <ctime>

#include "clock.h"
#include "cupti_buffers.h"
#include "cupti_calls.h"
#include "cupti_library.h"
#include "cupti_records.h"
#include "gpu_notes.h"
#include "gpu_ring.h"
#include "open_spans.h"

namespace opprof {
namespace {

// Not the plain KERNEL kind, which makes kernels run one at a time, nor GRAPH_TRACE, which hides
// the kernels of graphs.
constexpr CUpti_ActivityKind kKinds[] = {
    CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
    CUPTI_ACTIVITY_KIND_MEMCPY,
    CUPTI_ACTIVITY_KIND_MEMCPY2,
    CUPTI_ACTIVITY_KIND_MEMSET,
    CUPTI_ACTIVITY_KIND_MEMORY2,
    CUPTI_ACTIVITY_KIND_RUNTIME,
    CUPTI_ACTIVITY_KIND_DRIVER,
};
constexpr uint64_t kSilentFlushesOfALoss = 20;

CUpti_SubscriberHandle subscriber;
size_t kinds_enabled = 0;
uint64_t silent_flushes = 0;
bool is_our_clock = false;

// The callback cannot be taken back, so for the next tool it gives CUPTI's default again.
uint64_t timestamp_ns() {
  if (load(is_our_clock)) return monotonic_ns();
  timespec now;
  clock_gettime(CLOCK_REALTIME, &now);
  return static_cast<uint64_t>(now.tv_sec * 1'000'000'000 + now.tv_nsec);
}

bool subscribe() {
  const CUptiResult result = OPPROF_CUPTI(cuptiSubscribe, &subscriber, on_waiting_call, nullptr);
  if (result == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED) {
    return explain_no_gpu(
        "another tool holds CUPTI, such as torch.profiler, Nsight or cuda-gdb, "
        "and it serves one at a time. Run without that tool");
  }
  if (result != CUPTI_SUCCESS) {
    return explain_no_gpu(
        "CUPTI does not start (%s), as when it is newer than the driver or older "
        "than the GPU. Update whichever is behind",
        describe(result));
  }
  return true;
}

CUptiResult use_system_thread_ids() {
  CUpti_ActivityThreadIdType type = CUPTI_ACTIVITY_THREAD_ID_TYPE_DEFAULT;
  OPPROF_CUPTI(cuptiGetThreadIdType, &type);
  if (type == CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM) return CUPTI_SUCCESS;
  return OPPROF_CUPTI(cuptiSetThreadIdType, CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM);
}

CUptiResult enable_kinds() {
  publish(is_our_clock, true);
  CUptiResult result = OPPROF_CUPTI(cuptiActivityRegisterTimestampCallback, timestamp_ns);
  if (!result) result = use_system_thread_ids();
  if (!result) {
    result = OPPROF_CUPTI(cuptiActivityRegisterCallbacks, on_buffer_requested, on_buffer_completed);
  }
  for (const CUpti_ActivityKind kind : kKinds) {
    if (!result) result = OPPROF_CUPTI(cuptiActivityEnable, kind);
    if (!result) ++kinds_enabled;
  }
  return result;
}

// A tool that registers its own callbacks takes our records, and CUPTI does not tell.
bool is_displaced() { return silent_flushes >= kSilentFlushesOfALoss; }

void check_for_silence() {
  const bool was_displaced = is_displaced(), has_waited = has_waited_lately();
  silent_flushes = review_buffers() ? 0 : silent_flushes + has_waited;
  if (is_displaced() && !was_displaced) segment->gpu.silences += 1;
}

void flush(uint32_t flags) {
  report_open_spans();
  OPPROF_CUPTI(cuptiActivityFlushAll, flags);
  size_t dropped = 0;
  OPPROF_CUPTI(cuptiActivityGetNumDroppedRecords, nullptr, 0u, &dropped);
  segment->gpu.dropped += dropped;
}

}  // namespace

bool start_tracing() {
  if (!load_cupti() || !prepare_record_reading() || !subscribe()) return false;
  silent_flushes = 0;
  list_calls();
  open_gpu_ring();
  if (const CUptiResult result = enable_kinds()) {
    explain_no_gpu(
        "CUPTI refuses to trace (%s). Check that torch.profiler or Nsight Systems can "
        "trace on this machine",
        describe(result));
    stop_tracing();
    return false;
  }
  stop_tracing_other_calls();
  watch_waiting_calls(subscriber);
  return true;
}

void flush_tracing() {
  flush(0);
  check_for_silence();
}

void stop_tracing() {
  if (kinds_enabled != 0 && !is_displaced()) {
    while (kinds_enabled != 0) OPPROF_CUPTI(cuptiActivityDisable, kKinds[--kinds_enabled]);
    flush(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
  }
  kinds_enabled = 0;
  OPPROF_CUPTI(cuptiUnsubscribe, subscriber);
  publish(is_our_clock, false);
  close_gpu_ring();
  release_idle_buffers();
}

}  // namespace opprof
