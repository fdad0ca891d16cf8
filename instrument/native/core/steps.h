// Steps are the ranges that a program repeats. The slowest are copied out of the ring as they end,
// because a viewer may be too slow to see them there.
#pragma once

#include <string_view>

#include "core/ranges.h"

namespace opprof {

struct Step;

// Returns null if it is no step: a model within another's call, or after steps have been marked.
// The name is that of its range, which a model has only outside any other. Steps may overlap, and
// may end on another thread.
Step* begin_step(ThreadState& thread, StepSource source, std::string_view name);

// These two take null as well.
void end_step(Step* step);
void cancel_step(Step* step);

// For a new epoch.
void forget_steps();

inline uint32_t open_steps = 0;

inline bool is_any_step_open() { return rarely(load(open_steps) != 0); }

void add_to_steps(InSteps& sums, const PhaseTimes& phases);

}  // namespace opprof
