#include "cuda/collector.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>

#include "base/clock.h"
#include "cuda/collector_lock.h"
#include "cuda/cupti/hooks.h"
#include "cuda/cupti/library.h"
#include "cuda/cupti/pm_sampling.h"
#include "cuda/cupti/subscription.h"
#include "cuda/cupti/tools.h"
#include "cuda/cupti/tracing.h"
#include "cuda/devices.h"
#include "cuda/notes.h"
#include "cuda/open_spans.h"
#include "cuda/ring.h"
#include "lifecycle/callback_thread.h"
#include "lifecycle/leases.h"

namespace opprof {
namespace {

constexpr useconds_t kWatchPeriodUs = 5'000, kFlushPeriodUs = 100'000;

GpuState state = GpuState::kOff;
uintptr_t generation = 0;  // a thread ends when it is not the newest
bool has_touched_cuda = false;
bool is_forked_from_cuda = false;
bool is_within_cuda_start = false;
bool are_earlier_tools_idle = false;

// By default, a call that allocates or waits ruins the capture of a graph on any thread, and
// nothing says which calls CUPTI makes for us. The mode is the calling thread's own.
class OutsideGraphCaptures {
 public:
  OutsideGraphCaptures() : is_changed_(!is_within_cuda_start && exchange()) {}
  OutsideGraphCaptures(const OutsideGraphCaptures&) = delete;
  ~OutsideGraphCaptures() {
    if (is_changed_) exchange();
  }

 private:
  bool exchange() {
    return OPPROF_DRIVER(cuThreadExchangeStreamCaptureMode, &mode_) == CUDA_SUCCESS;
  }

  CUstreamCaptureMode mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
  bool is_changed_;
};

void set_state(GpuState next) {
  if (next == GpuState::kPaused && state != next) segment->gpu.pauses += 1;
  state = next;
  publish(segment->gpu.state, static_cast<uint64_t>(next));
}

void stop_at_exit() {
  stop_collector();
  if (const Turn turn; turn) unsubscribe();
}

// Work that was launched before this moment is never reported, though it may not have run yet.
void report_unobserved_time() {
  const uint64_t now_ns = monotonic_ns();
  GpuBatch().add(GpuRecordKind::kUnobserved, segment->gpu.complete_ns, now_ns);
  publish(segment->gpu.complete_ns, now_ns);
}

GpuState try_to_trace() {
  if (is_tool_busy()) return GpuState::kPaused;
  // A tool that subscribed before the hooks were in may have been seen to stop since.
  switch (start_tracing(are_earlier_tools_idle || is_cupti_set_up_by_tool())) {
    case Start::kStarted:
      if (state == GpuState::kPaused || (!is_within_cuda_start && devices_with_a_context() != 0)) {
        report_unobserved_time();
      }
      return GpuState::kRecording;
    case Start::kTaken:
      presume_tool_is_tracing();
      return GpuState::kPaused;
    default:
      return GpuState::kUnavailable;
  }
}

void begin_recording() {
  const OutsideGraphCaptures outside;
  if (state == GpuState::kWaiting) publish(segment->gpu.complete_ns, monotonic_ns());
  const bool is_loaded = load_cupti();
  if (is_loaded) hook_cupti();
  // Registered after CUPTI is loaded, so that it runs before CUPTI's own destructors.
  if (!has_touched_cuda) atexit(stop_at_exit);
  has_touched_cuda = true;
  set_state(is_loaded ? try_to_trace() : GpuState::kUnavailable);
}

// Returns false if CUPTI has shut down.
bool fetch_records() {
  if (flush_tracing()) return true;
  forget_sampling();
  set_state(GpuState::kFailed);
  return false;
}

void end_recording(GpuState next) {
  const OutsideGraphCaptures outside;
  if (!fetch_records()) return;
  collect_samples();
  stop_sampling();
  const bool is_complete = stop_tracing();
  // What the process does after the end of the recording is no part of it.
  if (is_complete && next == GpuState::kFinished) publish(segment->gpu.complete_ns, INT64_MAX);
  set_state(next);
}

void go_on_recording() {
  const OutsideGraphCaptures outside;
  if (!fetch_records()) return;
  note_devices(devices_at_work());
  collect_samples();
  sample_devices(load(segment->control.wants_gpu_counters) != 0 ? devices_at_work() : 0);
}

void take_turn() {
  if (state == GpuState::kRecording) return go_on_recording();
  if (state == GpuState::kWaiting) {
    if (!cuda_is_initialised()) return;
    begin_recording();
    if (state == GpuState::kRecording && devices_with_a_context() != 0)
      segment->gpu.started_late = 1;
    return;
  }
  note_devices(devices_with_a_context());  // for the reader's NVML
  if (state != GpuState::kPaused) return;
  report_open_spans();  // the reader may still be waiting to place the last launches
  if (!is_tool_busy() && !has_tool_called_lately()) begin_recording();
}

void* run(void* own_generation) {
  pthread_setname_np(pthread_self(), "opprof-gpu");
  for (useconds_t pause_us = kWatchPeriodUs;; check_viewers(monotonic_ns())) {
    usleep(pause_us);
    const Turn turn;
    if (!turn || generation != reinterpret_cast<uintptr_t>(own_generation)) return nullptr;
    take_turn();
    pause_us = state == GpuState::kWaiting && driver_is_loaded() ? kWatchPeriodUs : kFlushPeriodUs;
  }
}

void start_thread() { start_quiet_thread(run, reinterpret_cast<void*>(++generation)); }

// CUDA does not survive a fork, and the child must not touch what its parent set up.
void in_forked_child() {
  Turn::reset_after_fork();
  close_gpu_ring_after_fork();
  forget_subscription();
  is_forked_from_cuda |= has_touched_cuda;
  state = GpuState::kOff;
}

}  // namespace

void start_collector(std::string_view cupti_folders, bool driver_will_call, EarlierTools earlier) {
  static bool is_registered = false;
  const Turn turn;
  if (!turn) return;
  if (!is_registered) pthread_atfork(nullptr, nullptr, in_forked_child);
  is_registered = true;
  if (is_forked_from_cuda) return;
  set_cupti_folders(cupti_folders);
  forget_devices();
  forget_sampling();
  segment->control.wants_gpu_counters = 0;
  are_earlier_tools_idle = earlier == EarlierTools::kIdle;
  if (has_driver()) hook_cupti();
  if (earlier == EarlierTools::kTracing && !has_tool_used_cupti()) presume_tool_is_tracing();
  set_state(GpuState::kWaiting);
  if (cuda_is_initialised()) begin_recording();
  if (state != GpuState::kWaiting || (!driver_will_call && has_driver())) start_thread();
}

void flush_collector() {
  if (const Turn turn; turn && state == GpuState::kRecording) {
    const OutsideGraphCaptures outside;
    fetch_records();
  }
}

void stop_collector() {
  const Turn turn;
  if (!turn || state == GpuState::kOff) return;
  ++generation;
  if (state == GpuState::kRecording) {
    end_recording(GpuState::kFinished);
    finalise_cupti_later();
  }
  close_gpu_ring();
  state = GpuState::kOff;  // the segment keeps the last one for the reader
}

bool begin_tool_call(const ToolCall& call) {
  const Turn turn;
  if (!turn) return false;
  if (state == GpuState::kRecording) end_recording(GpuState::kPaused);
  // The driver serves one copy of libcupti at a time.
  if (call.library != cupti_handle) finalise_cupti_now();
  unsubscribe();
  note_tool_call_begins();
  return true;
}

void end_tool_call(const ToolCall& call, bool has_succeeded) {
  if (const Turn turn; turn) note_tool_call_ends(call, has_succeeded);
}

bool has_driver() {
  struct stat file;
  return driver_is_loaded() || stat("/dev/nvidiactl", &file) == 0 || stat("/dev/dxg", &file) == 0;
}

// Runs inside the program's first cuInit, so that no work is missed.
extern "C" [[gnu::visibility("default")]] void opprof_cuda_is_starting() {
  const Turn turn(0);  // whoever has it may be waiting for this very cuInit
  if (!turn || state != GpuState::kWaiting || !driver_is_loaded()) return;
  const int programs_errno = errno;
  if (is_called_by_cupti()) {
    // CUPTI cannot be called from within its own start.
    if (!is_tool_busy()) presume_tool_is_tracing();
    hook_cupti();
    publish(segment->gpu.complete_ns, monotonic_ns());
    set_state(GpuState::kPaused);
  } else {
    is_within_cuda_start = true;
    begin_recording();
    is_within_cuda_start = false;
  }
  start_thread();
  errno = programs_errno;
}

}  // namespace opprof
