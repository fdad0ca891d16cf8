// Steps are the ranges that a program repeats. The slowest are copied out of the ring as they end,
// because a viewer may be too slow to see them there.
#pragma once

#include <string_view>

#include "core/ranges.h"

namespace opprof {

struct Step;

// Begins a step. Returns null for a model that is called within another, or once steps have been
// marked. `name` names the step's range; a model's step has a range only outside all others. Steps
// may overlap, and may end on another thread.
Step* begin_step(ThreadState& thread, StepSource source, std::string_view name);

// The step may be null.
void end_step(Step* step);
void cancel_step(Step* step);

// Forgets the steps and their source.
void forget_steps();

inline uint32_t open_steps = 0;

inline bool is_any_step_open() { return rarely(load(open_steps) != 0); }

void add_to_steps(InSteps& sums, const PhaseTimes& phases);

}  // namespace opprof
