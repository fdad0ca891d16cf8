#include "core/recording.h"

#include <cstring>

#include "base/clock.h"
#include "core/breakdowns.h"
#include "core/rows.h"
#include "core/segment.h"
#include "core/steps.h"
#include "core/threads.h"
#include "hooks/trampolines.h"
#include "lifecycle/forks.h"
#include "lifecycle/leases.h"
#include "pauses/gil.h"
#include "pauses/pauses.h"

namespace opprof {
namespace {

constexpr std::string_view kDescriptorLost =
    "warning=Counting has stopped, because the process closed opprof's descriptor. Attach again.";

bool segment_is_ours = false;
uint64_t warmup_period_ns = 0;

enum Occasion { kForkedChild = 1, kNewSegment = 2, kNewEpoch = 4, kFullTables = 8 };

// All state that must be forgotten, and when. kFullTables is a new epoch that would find little
// room.
constexpr struct {
  void (*reset)();
  int occasions;
} kResets[] = {
    {forget_threads, kForkedChild},     {forget_blocks, kForkedChild},
    {forget_viewers, kForkedChild},     {forget_steps, kNewEpoch},
    {forget_breakdowns, kNewEpoch},     {forget_rows, kNewSegment | kFullTables},
    {forget_range_labels, kFullTables}, {forget_op_names, kFullTables},
    {reset_names, kFullTables},         {forget_pauses, kNewEpoch},
    {forget_gil_waiters, kForkedChild},
};

void reset_state(Occasion occasion) {
  for (const auto& [reset, occasions] : kResets) {
    if ((occasions & occasion) != 0) reset();
  }
}

// The child still maps its parent's segment, and must not write to it.
void in_forked_child() {
  recording.on = false;
  recording.counting_epoch = 0;
  segment_is_ours = false;
  reset_state(kForkedChild);
  TableLock::release();
  queue_child_function();
}

void switch_off() {
  if (segment_is_ours) publish(segment->header.ready_ns, UINT64_MAX);
  publish(recording.on, false);
  publish(recording.counting_epoch, 0);
}

uint32_t begin_counting(uint64_t now_ns) {
  TableLock lock;
  if (recording.on && recording.counting_epoch == 0) {
    publish(segment->header.started_ns, now_ns);
    publish(recording.counting_epoch, recording.epoch);
  }
  return recording.counting_epoch;
}

}  // namespace

bool open_segment() {
  const bool is_first = segment == nullptr;
  const int fd = map_new_segment(segment_is_ours);
  if (fd < 0) return false;
  keep_descriptor(fd);
  reset_state(kNewSegment);
  if (is_first) {
    calibrate_clock();
    watch_thread_exits();
    pthread_atfork(TableLock::acquire, TableLock::release, in_forked_child);
  }
  segment_is_ours = true;
  return true;
}

bool owns_segment() { return segment_is_ours; }

void start_recording(bool nested, uint64_t warmup_ns) {
  TableLock lock;
  Header& header = segment->header;
  header.nested = recording.nested = nested;
  header.ready_ns = UINT64_MAX;
  header.first_op_ns = header.started_ns = header.note_bytes = 0;
  for (Thread& thread : segment->threads) {
    if (thread.owner_count == 0) continue;
    thread.earlier_events = load(thread.events_written);
    thread.first_op_ns = 0;
  }
  memset(header.losses, 0, sizeof header.losses);
  memset(&segment->gpu, 0, offsetof(Gpu, names));
  segment->control.stop_requested = segment->control.requested_options = header.options = 0;
  reset_state(kNewEpoch);
  header.warmup_ns = warmup_period_ns = warmup_ns;
  if (rows_are_filling_up() || names_are_filling_up()) reset_state(kFullTables);
  publish(recording.epoch, recording.epoch + 1);
  publish(header.epoch, recording.epoch);
  publish(recording.counting_epoch, 0);
  publish(recording.on, true);
}

void count_after(uint64_t delay_ns) {
  publish(segment->header.ready_ns, delay_ns == 0 ? 0 : monotonic_ns() + delay_ns);
}

void stop_recording() {
  TableLock lock;
  switch_off();
}

bool stop_recording_if_unwatched() {
  {
    TableLock lock;
    if (!recording.on || is_watched()) return false;
    switch_off();
  }
  if (!has_descriptor() && load(segment->control.stop_requested) == 0) add_note(kDescriptorLost);
  return true;
}

uint32_t epoch_after_warmup(uint64_t now_ns) {
  if (now_ns < load(segment->header.ready_ns)) return 0;
  uint64_t& first_op_ns = segment->header.first_op_ns;
  if (load(first_op_ns) == 0) replace(first_op_ns, uint64_t{0}, now_ns);
  if (warmup_period_ns != 0 && now_ns < load(first_op_ns) + warmup_period_ns) return 0;
  return begin_counting(now_ns);
}

uint32_t epoch_for_early_range(uint64_t now_ns) {
  if (now_ns < load(segment->header.ready_ns)) return 0;
  if (warmup_period_ns == 0) return begin_counting(now_ns);
  return load(segment->header.first_op_ns) != 0 ? epoch_after_warmup(now_ns) : 0;
}

bool counts_gpu_work_from(uint64_t start_ns) {
  if (load(recording.counting_epoch) == 0) epoch_after_warmup(start_ns);
  return is_past_warmup(start_ns);
}

bool is_past_warmup(uint64_t time_ns) {
  if (time_ns < load(segment->header.ready_ns)) return false;
  const uint64_t first_op_ns = load(segment->header.first_op_ns);
  return warmup_period_ns == 0 || (first_op_ns != 0 && time_ns >= first_op_ns + warmup_period_ns);
}

}  // namespace opprof
