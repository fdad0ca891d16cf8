// Counts steps, the spans that a program repeats. The slowest are copied out of the ring as they
// end, because a viewer may be too slow to see them there. steps/ finds those that are not marked.
#pragma once

#include <string_view>

#include "core/ranges.h"
#include "core/recording.h"
#include "core/segment.h"

namespace opprof {

// Returns the thread's state, which is emptied for each recording.
inline StepState& step_state(ThreadState& thread) {
  const uint32_t epoch = load(recording.epoch);
  if (rarely(thread.steps.epoch != epoch)) {
    thread.steps = {};
    thread.steps.epoch = epoch;
    thread.steps.part = StepPart::kOther;
  }
  return thread.steps;
}

// Charges the time so far to the thread's present part, and returns its sums.
const Moment& advance_to(ThreadState& thread, uint64_t now_ns);
const Moment& advance_to_now(ThreadState& thread);

inline StepSource step_source() { return static_cast<StepSource>(load(segment->steps.source)); }

// Steps are counted in a series, which starts again whenever their source changes. This opens a
// step, so that ops count towards it, and returns its series. It returns 0 if there are steps from
// a higher source, or if nothing is being counted. Steps may overlap, and may end on any thread.
uint64_t open_step(StepSource source, const Moment& start);

// Counts a step that `thread` opened.
void close_step(uint64_t series, const ThreadState& thread, const Moment& start, const Moment& end);

// Closes a step without counting it.
void discard_step(uint64_t series);

// Counts a step that was never opened, because it is known for one only now.
void count_late_step(StepSource source, const ThreadState& thread, const Moment& start,
                     const Moment& end);

// Forgets the steps so far, and starts a new series.
void restart_steps(StepSource source);

// A marked step is also a range. The step that is ended or cancelled may be null.
struct Step;
Step* begin_marked_step(ThreadState& thread, std::string_view name);
void end_step(Step* step);
void cancel_step(Step* step);

// Forgets the steps, their source and the loaders. The caller holds the TableLock.
void forget_steps();

inline uint32_t open_steps = 0;

inline bool is_any_step_open() { return load(open_steps) != 0; }

// Adds a call to those of its row that ended during a step.
void add_to_steps(InSteps& sums, const PhaseTimes& phases);

}  // namespace opprof
