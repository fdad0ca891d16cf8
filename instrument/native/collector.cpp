#include "collector.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <ctime>

#include "clock.h"
#include "cupti_library.h"
#include "cupti_tracing.h"
#include "gpu_devices.h"
#include "gpu_notes.h"
#include "gpu_ring.h"
#include "pm_sampling.h"
#include "side_thread.h"
#include "viewers.h"

namespace opprof {
namespace {

constexpr useconds_t kWatchPeriodUs = 5'000, kFlushPeriodUs = 100'000;
constexpr time_t kLongestWaitS = 10;

// Held across calls into CUPTI, so none of its callbacks may wait for it.
pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
GpuState state = GpuState::kOff;
uintptr_t generation = 0;  // a thread ends when it is not the newest
bool has_touched_cuda = false;
bool is_forked_from_cuda = false;

// Gives up after a while, so that a CUPTI that hangs cannot keep the program from exiting.
class Turn {
 public:
  explicit Turn(time_t patience_s = kLongestWaitS) {
    timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += patience_s;
    has_come_ = pthread_mutex_timedlock(&mutex, &deadline) == 0;
  }
  Turn(const Turn&) = delete;
  ~Turn() {
    if (has_come_) pthread_mutex_unlock(&mutex);
  }
  explicit operator bool() const { return has_come_; }

 private:
  bool has_come_;
};

void set_state(GpuState next) {
  state = next;
  publish(segment->gpu.state, static_cast<uint64_t>(next));
}

void end_recording() {
  collect_samples();
  stop_sampling();
  stop_tracing();
  publish(segment->gpu.stopped_ns, monotonic_ns());
}

void begin_recording() {
  const bool is_first_time = !has_touched_cuda;
  has_touched_cuda = true;
  set_state(start_tracing() ? GpuState::kRecording : GpuState::kUnavailable);
  // Registered after CUPTI is loaded, so that it runs before CUPTI's own destructors.
  if (is_first_time) atexit(stop_collector);
}

void stand_aside() {
  explain_no_gpu(
      "the program's own profiler uses CUPTI, which serves one tool at a time. Run "
      "without that profiler");
  set_state(GpuState::kUnavailable);
}

// By default, a call that allocates or waits ruins the capture of a graph on any other thread, and
// nothing says which calls CUPTI makes for us. The mode is the calling thread's own.
void stay_out_of_graph_captures() {
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
  OPPROF_DRIVER(cuThreadExchangeStreamCaptureMode, &mode);
}

void take_turn() {
  if (state == GpuState::kWaiting && cuda_is_initialised()) {
    begin_recording();
    if (state == GpuState::kRecording && devices_with_a_context() != 0)
      segment->gpu.started_late = 1;
  } else if (state == GpuState::kRecording) {
    stay_out_of_graph_captures();
    flush_tracing();
    collect_samples();
    for_new_devices(devices_at_work(), start_sampling);
  } else if (state == GpuState::kUnavailable) {
    for_new_devices(devices_with_a_context(), [](size_t) {});  // for the reader's NVML
  }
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
  pthread_mutex_init(&mutex, nullptr);
  close_gpu_ring_after_fork();
  is_forked_from_cuda |= has_touched_cuda;
  state = GpuState::kOff;
}

}  // namespace

void start_collector(std::string_view cupti_folders, bool driver_will_call) {
  static bool is_registered = false;
  const Turn turn;
  if (!turn) return;
  if (!is_registered) pthread_atfork(nullptr, nullptr, in_forked_child);
  is_registered = true;
  if (is_forked_from_cuda) return;
  set_cupti_folders(cupti_folders);
  forget_devices();
  set_state(GpuState::kWaiting);
  if (cuda_is_initialised()) begin_recording();
  if (state != GpuState::kWaiting || (!driver_will_call && has_driver())) start_thread();
}

void flush_collector() {
  if (const Turn turn; turn && state == GpuState::kRecording) flush_tracing();
}

void stop_collector() {
  const Turn turn;
  if (!turn || state == GpuState::kOff) return;
  ++generation;
  if (state == GpuState::kRecording) {
    end_recording();
    set_state(GpuState::kFinished);
  }
  state = GpuState::kOff;  // the segment keeps the last one for the reader
}

void make_way_for_another_tool() {
  const Turn turn;
  if (!turn) return;
  if (state == GpuState::kRecording) {
    end_recording();
    set_state(GpuState::kMadeWay);
  } else if (state == GpuState::kWaiting) {
    stand_aside();
  }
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
    stand_aside();
  } else {
    begin_recording();
  }
  start_thread();
  errno = programs_errno;
}

}  // namespace opprof
