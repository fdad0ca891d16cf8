// The process-wide state of the recording: off, warming up, or counting.
#pragma once

#include <cstdint>

#include "base/atomics.h"

namespace opprof {

struct Recording {
  bool on;
  bool nested;
  uint32_t epoch;
  uint32_t counting_epoch;  // equal to `epoch`, but 0 while off or warming up
};

inline Recording recording{};

inline bool is_recording() { return load(recording.on); }

inline bool is_counting_now() { return load(recording.counting_epoch) != 0; }

// A call counts if it began and ended in the same epoch, after the warm-up.
inline bool is_counting(uint32_t epoch) {
  return epoch != 0 && epoch == load(recording.counting_epoch);
}

// Gives this process a new segment of its own. Returns false, with errno set, if it cannot.
bool open_segment();
bool owns_segment();

// Starts a new epoch, with no notes. Nothing counts until count_after() is called.
void start_recording(bool nested, uint64_t warmup_ns);

// Starts the epoch's clock, or its warm-up, at the first op after this delay.
void count_after(uint64_t delay_ns);

void stop_recording();

// Returns whether it stopped. A viewer whose lease is open by then is never cut off.
bool stop_recording_if_unwatched();

// Returns the epoch for an op that begins while none is counting, or 0 during the warm-up.
[[gnu::cold, gnu::noinline]] uint32_t epoch_after_warmup(uint64_t now_ns);

// Does the same for a range. Unlike an op, a range does not start the warm-up.
uint32_t epoch_for_early_range(uint64_t now_ns);

// Whether GPU work counts, judged when its record arrives. Like an op, GPU work starts the epoch's
// clock or its warm-up.
bool counts_gpu_work_from(uint64_t start_ns);
bool is_past_warmup(uint64_t time_ns);

}  // namespace opprof
