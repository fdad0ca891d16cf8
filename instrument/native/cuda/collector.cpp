#include "cuda/collector.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>

#include "base/clock.h"
#include "cuda/collector_lock.h"
#include "cuda/cupti/captures.h"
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
uintptr_t generation = 0;  // a collector thread exits once a newer one has started
bool has_touched_cuda = false;
bool is_forked_from_cuda = false;
bool is_within_cuda_start = false;
bool are_earlier_tools_idle = false;

// Relaxes the calling thread's stream capture mode. In the default mode, a call that allocates or
// waits invalidates a graph capture on any thread, and CUPTI may make such calls for us.
class RelaxedCaptureMode {
 public:
  RelaxedCaptureMode() : is_changed_(!is_within_cuda_start && exchange()) {}
  RelaxedCaptureMode(const RelaxedCaptureMode&) = delete;
  ~RelaxedCaptureMode() {
    if (is_changed_) exchange();
  }

 private:
  bool exchange() { return OPPROF_CALL(cuThreadExchangeStreamCaptureMode, &mode_) == CUDA_SUCCESS; }

  CUstreamCaptureMode mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
  bool is_changed_;
};

void set_state(GpuState next) {
  if (next == GpuState::kPaused && state != next) segment->gpu.pauses += 1;
  publish(state, next);
  publish(segment->gpu.state, static_cast<uint64_t>(next));
}

void stop_at_exit() {
  stop_collector();
  if (const CollectorLock lock; lock) unsubscribe();
}

// CUPTI never reports work that was launched before tracing began, even if it runs later.
void report_unobserved_time() {
  const uint64_t now_ns = monotonic_ns();
  GpuBatch().add(GpuRecordKind::kUnobserved, segment->gpu.complete_ns, now_ns);
  publish(segment->gpu.complete_ns, now_ns);
}

GpuState try_to_trace() {
  if (is_tool_busy()) return GpuState::kPaused;
  // A tool that subscribed before libcupti was hooked may have been seen to stop since.
  const bool was_subscribed = is_subscribed();
  switch (start_tracing(are_earlier_tools_idle || is_cupti_set_up_by_tool())) {
    case Start::kStarted: {
      const uint64_t devices = is_within_cuda_start ? 0 : devices_with_a_context();
      if (!was_subscribed) start_tracking_captures(__builtin_popcountll(devices));
      if (state == GpuState::kPaused || devices != 0) report_unobserved_time();
      return GpuState::kRecording;
    }
    case Start::kTaken:
      assume_tool_is_tracing();
      return GpuState::kPaused;
    default:
      return GpuState::kUnavailable;
  }
}

// Opens and hooks CUPTI if the program has started CUDA, and returns whether it has. Call it
// without the lock, because it uses the dynamic loader.
bool load_cupti_if_cuda_runs() {
  if (!find_driver() || !cuda_is_initialised()) return false;
  open_cupti();
  hook_cupti();
  return true;
}

void begin_recording() {
  const RelaxedCaptureMode relaxed;
  if (state == GpuState::kWaiting) publish(segment->gpu.complete_ns, monotonic_ns());
  const bool is_loaded = check_cupti();
  // The handler is registered after CUPTI is loaded, so that it runs before CUPTI's destructors.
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
  const RelaxedCaptureMode relaxed;
  if (!fetch_records()) return;
  collect_samples();
  stop_sampling();
  const bool is_complete = stop_tracing();
  // Work after the end of the recording is not part of it, so nothing is missing.
  if (is_complete && next == GpuState::kFinished) publish(segment->gpu.complete_ns, INT64_MAX);
  set_state(next);
}

bool are_counters_requested() {
  return state == GpuState::kRecording && load(segment->control.wants_gpu_counters) != 0;
}

// What the collector's thread has loaded, without the lock, ahead of one poll.
struct Loaded {
  bool cupti, nvperf;
};

void continue_recording(Loaded loaded) {
  const RelaxedCaptureMode relaxed;
  if (!fetch_records()) return;
  note_devices(devices_with_work());
  collect_samples();
  sample_devices(are_counters_requested() && loaded.nvperf ? devices_with_work() : 0);
}

void poll(Loaded loaded) {
  if (state == GpuState::kRecording) return continue_recording(loaded);
  if (state == GpuState::kWaiting) {
    if (!loaded.cupti) return;
    begin_recording();
    if (state == GpuState::kRecording && devices_with_a_context() != 0) {
      segment->gpu.started_late = 1;
    }
    return;
  }
  note_devices(devices_with_a_context());  // for the sampler's NVML
  if (state != GpuState::kPaused) return;
  report_open_spans();  // the sampler may still need them for the last launches
  if (!is_tool_busy() && !has_tool_called_recently()) begin_recording();
}

void* run(void* own_generation) {
  pthread_setname_np(pthread_self(), "opprof-gpu");
  Loaded loaded{};
  bool needs_nvperf = false;
  for (useconds_t pause_us = kWatchPeriodUs;; check_viewers(monotonic_ns())) {
    usleep(pause_us);
    if (load(state) == GpuState::kWaiting) loaded.cupti = load_cupti_if_cuda_runs();
    if (needs_nvperf) load_nvperf();
    loaded.nvperf |= needs_nvperf;

    const CollectorLock lock;
    if (!lock || generation != reinterpret_cast<uintptr_t>(own_generation)) return nullptr;
    poll(loaded);
    needs_nvperf = !loaded.nvperf && are_counters_requested() && devices_with_work() != 0;
    const bool is_about_to_start = state == GpuState::kWaiting && is_driver_found();
    pause_us = is_about_to_start || needs_nvperf ? kWatchPeriodUs : kFlushPeriodUs;
  }
}

// Takes a new value of `generation`, or 0 to start no thread. Call it without the lock.
void start_thread(uintptr_t own_generation) {
  if (own_generation != 0) start_quiet_thread(run, reinterpret_cast<void*>(own_generation));
}

// CUDA does not survive a fork, and the child must not touch what its parent set up.
void in_forked_child() {
  CollectorLock::reset_after_fork();
  close_gpu_ring_after_fork();
  forget_subscription();
  is_forked_from_cuda |= has_touched_cuda;
  state = GpuState::kOff;
}

}  // namespace

void start_collector(std::string_view cupti_folders, bool driver_will_call, EarlierTools earlier) {
  static bool is_registered = false;
  if (is_forked_from_cuda) return;
  set_cupti_folders(cupti_folders);
  const bool is_driver_present = has_driver();
  if (is_driver_present) hook_cupti();
  const bool is_cuda_running = load_cupti_if_cuda_runs();
  uintptr_t thread_generation = 0;
  if (const CollectorLock lock; lock) {
    if (!is_registered) pthread_atfork(nullptr, nullptr, in_forked_child);
    is_registered = true;
    forget_devices();
    forget_sampling();
    segment->control.wants_gpu_counters = 0;
    are_earlier_tools_idle = earlier == EarlierTools::kIdle;
    if (earlier == EarlierTools::kTracing && !has_tool_used_cupti()) assume_tool_is_tracing();
    set_state(GpuState::kWaiting);
    if (is_cuda_running) begin_recording();
    // CUDA may have started on another thread since the check above.
    if (cuda_is_initialised() || (!driver_will_call && is_driver_present)) {
      thread_generation = ++generation;
    }
  }
  start_thread(thread_generation);
}

void flush_collector() {
  if (const CollectorLock lock; lock && state == GpuState::kRecording) {
    const RelaxedCaptureMode relaxed;
    fetch_records();
  }
}

void stop_collector() {
  bool is_done_with_cupti = false;
  if (const CollectorLock lock; lock && state != GpuState::kOff) {
    ++generation;
    if (state == GpuState::kRecording) {
      end_recording(GpuState::kFinished);
      finalise_cupti_later();
    }
    close_gpu_ring();
    publish(state, GpuState::kOff);  // the segment keeps the previous state for the sampler
    is_done_with_cupti = !is_subscribed();
  }
  if (is_done_with_cupti) unhook_dlsym();
}

bool begin_tool_call(const ToolCall& call) {
  const CollectorLock lock;
  if (!lock) return false;
  if (state == GpuState::kRecording) end_recording(GpuState::kPaused);
  // The driver serves one copy of libcupti at a time.
  if (call.library != cupti_handle) finalise_cupti_now();
  unsubscribe();
  note_tool_call_begins();
  return true;
}

void end_tool_call(const ToolCall& call, bool has_succeeded) {
  if (const CollectorLock lock; lock) note_tool_call_ends(call, has_succeeded);
}

bool has_driver() {
  struct stat file;
  return find_driver() || stat("/dev/nvidiactl", &file) == 0 || stat("/dev/dxg", &file) == 0;
}

// Runs inside the program's first cuInit, so that no work is missed.
extern "C" [[gnu::visibility("default")]] void opprof_cuda_is_starting() {
  if (load(state) != GpuState::kWaiting || CollectorLock::is_held_by_this_thread()) return;
  const int programs_errno = errno;
  if (!find_driver()) return;
  const bool is_within_cupti = is_called_by_cupti();
  open_cupti();
  hook_cupti();
  uintptr_t thread_generation = 0;
  // The lock is only tried, because its holder may be waiting for this very cuInit.
  if (const CollectorLock lock(0); lock && state == GpuState::kWaiting) {
    if (is_within_cupti) {
      // CUPTI cannot be called from within its own start.
      if (!is_tool_busy()) assume_tool_is_tracing();
      publish(segment->gpu.complete_ns, monotonic_ns());
      set_state(GpuState::kPaused);
    } else {
      is_within_cuda_start = true;
      begin_recording();
      is_within_cuda_start = false;
    }
    thread_generation = ++generation;
  }
  start_thread(thread_generation);
  errno = programs_errno;
}

}  // namespace opprof
