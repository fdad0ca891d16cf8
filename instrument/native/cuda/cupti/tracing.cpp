#include "cuda/cupti/tracing.h"

#include <algorithm>

#include "base/clock.h"
#include "cuda/cupti/buffers.h"
#include "cuda/cupti/calls.h"
#include "cuda/cupti/clock.h"
#include "cuda/cupti/library.h"
#include "cuda/cupti/records.h"
#include "cuda/cupti/subscription.h"
#include "cuda/cupti/tools.h"
#include "cuda/notes.h"
#include "cuda/open_spans.h"
#include "cuda/ring.h"

namespace opprof {
namespace {

// The plain KERNEL kind would serialise kernels, and GRAPH_TRACE would hide the kernels of graphs.
constexpr CUpti_ActivityKind kKinds[] = {
    CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
    CUPTI_ACTIVITY_KIND_MEMCPY,
    CUPTI_ACTIVITY_KIND_MEMCPY2,
    CUPTI_ACTIVITY_KIND_MEMSET,
    CUPTI_ACTIVITY_KIND_MEMORY2,
    CUPTI_ACTIVITY_KIND_RUNTIME,
    CUPTI_ACTIVITY_KIND_DRIVER,
};
constexpr uint64_t kMaxSilentFlushes = 20;

// These versions give graph launches wrong correlation ids in every session but the first.
constexpr uint32_t kFirstWithWrongGraphIds = 130000, kLastWithWrongGraphIds = 130100;

size_t kinds_enabled = 0;
uint64_t silent_flushes = 0;
bool has_traced = false;
CUpti_ActivityThreadIdType previous_thread_id_type;

CUptiResult enable_kinds() {
  CUptiResult result = CUPTI_SUCCESS;
  if (previous_thread_id_type != CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM) {
    result = OPPROF_CALL(cuptiSetThreadIdType, CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM);
  }
  if (!result) {
    result = OPPROF_CALL(cuptiActivityRegisterCallbacks, on_buffer_requested, on_buffer_completed);
  }
  for (const CUpti_ActivityKind kind : kKinds) {
    if (!result) result = OPPROF_CALL(cuptiActivityEnable, kind);
    if (!result) ++kinds_enabled;
  }
  return result;
}

// A tool that ran before libcupti was hooked is recognised by the settings that it left behind.
bool is_later_session() {
  return has_traced || has_tool_used_cupti() || !CuptiClock::current().is_default() ||
         previous_thread_id_type != CUPTI_ACTIVITY_THREAD_ID_TYPE_DEFAULT;
}

// A tool that the hooks miss can replace our buffer callbacks, and CUPTI does not report that.
bool is_displaced() { return silent_flushes >= kMaxSilentFlushes; }

void check_for_silence() {
  const bool was_displaced = is_displaced(), has_waited = has_waited_recently();
  silent_flushes = adjust_buffer_size() ? 0 : silent_flushes + has_waited;
  if (is_displaced() && !was_displaced) segment->gpu.silences += 1;
}

CUptiResult flush(uint32_t flags) {
  report_open_spans();
  CuptiClock::update();
  if (const CUptiResult error = OPPROF_CALL(cuptiActivityFlushAll, flags)) return error;
  size_t dropped = 0;
  OPPROF_CALL(cuptiActivityGetNumDroppedRecords, nullptr, 0u, &dropped);
  segment->gpu.dropped += dropped;
  return CUPTI_SUCCESS;
}

void declare_complete(uint64_t until_ns) {
  publish(segment->gpu.complete_ns, std::max(until_ns, segment->gpu.complete_ns));
}

}  // namespace

Start start_tracing(bool is_subscriber_idle) {
  list_calls();
  const CUptiResult refusal = is_tool_subscribed() ? CUPTI_SUCCESS : subscribe();
  if (refusal == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED) {
    if (!is_subscriber_idle) return Start::kTaken;
    assume_tool_is_subscribed();
  } else if (refusal != CUPTI_SUCCESS) {
    note(kNoGpu,
         "CUPTI does not start (%s), as when it is newer than the driver or older "
         "than the GPU. Update whichever is behind",
         describe(refusal));
    return Start::kRefused;
  }
  silent_flushes = 0;
  previous_thread_id_type = CUPTI_ACTIVITY_THREAD_ID_TYPE_DEFAULT;
  OPPROF_CALL(cuptiGetThreadIdType, &previous_thread_id_type);
  CuptiClock::start();
  const bool has_wrong_graph_ids =
      cupti_version >= kFirstWithWrongGraphIds && cupti_version <= kLastWithWrongGraphIds;
  prepare_record_reading(/*trusts_graph_launches=*/!(has_wrong_graph_ids && is_later_session()));
  prepare_buffers();
  open_gpu_ring();
  if (const CUptiResult error = enable_kinds()) {
    if (kinds_enabled != 0) stop_tracing();
    unsubscribe();
    if (error == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED) return Start::kTaken;
    note(kNoGpu,
         "CUPTI refuses to trace (%s). Check that torch.profiler or Nsight Systems can "
         "trace on this machine",
         describe(error));
    return Start::kRefused;
  }
  has_traced = true;
  stop_tracing_other_calls();
  if (is_tool_subscribed()) segment->gpu.lacks_waits = 1;
  return Start::kStarted;
}

bool flush_tracing() {
  const uint64_t began_ns = monotonic_ns();
  const CUptiResult result = has_cupti_failed() ? CUPTI_ERROR_NOT_INITIALIZED : flush(0);
  // An invalid operation means that CUPTI has no buffer callbacks, so it has been finalised.
  if (result == CUPTI_ERROR_NOT_INITIALIZED || result == CUPTI_ERROR_INVALID_OPERATION) {
    if (!has_cupti_failed()) note("gpu_failure", "%s", describe(result));
    forget_subscription();
    kinds_enabled = 0;
    return false;
  }
  check_for_silence();
  if (result == CUPTI_SUCCESS) declare_complete(std::min(began_ns, withheld_since_ns()));
  return true;
}

bool stop_tracing() {
  bool is_complete = false;
  if (!is_displaced()) {
    const uint64_t untimed = load(segment->gpu.untimed);
    const uint64_t stopped_ns = monotonic_ns();
    while (kinds_enabled != 0) OPPROF_CALL(cuptiActivityDisable, kKinds[--kinds_enabled]);
    const bool has_flushed = flush(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED) == CUPTI_SUCCESS;
    const uint64_t unfinished = load(segment->gpu.untimed) - untimed;
    segment->gpu.unfinished += unfinished;
    is_complete = has_flushed && unfinished == 0;
    if (is_complete) declare_complete(stopped_ns);
    if (previous_thread_id_type != CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM) {
      OPPROF_CALL(cuptiSetThreadIdType, previous_thread_id_type);
    }
    restore_tools_buffer_callbacks();
  } else {
    assume_tool_is_subscribed();  // some tool is active, so CUPTI must not be finalised
  }
  kinds_enabled = 0;
  release_idle_buffers();
  return is_complete;
}

}  // namespace opprof
