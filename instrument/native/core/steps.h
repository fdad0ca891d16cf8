// Steps are the ranges that a program repeats. The slowest are copied out of the ring as they end,
// because a viewer may be too slow to see them there.
#pragma once

#include <string_view>

#include "core/ranges.h"

namespace opprof {

struct Step;

// Begins a step, whose source is a mark or a call of a model. A model's call is no step, and the
// result is null, if it lies within another or if the program marks its steps. `name` names the
// step's range, which for a model labels ops only where no other range is open. Steps may overlap,
// and may end on another thread.
Step* begin_step(ThreadState& thread, StepSource source, std::string_view name);

// The step may be null.
void end_step(Step* step);
void cancel_step(Step* step);

// Forgets the steps and their source.
void forget_steps();

inline uint32_t open_steps = 0;

inline bool is_any_step_open() { return rarely(load(open_steps) != 0); }

// Adds a call to those of its row that ended during a step.
void add_to_steps(InSteps& sums, const PhaseTimes& phases);

}  // namespace opprof
