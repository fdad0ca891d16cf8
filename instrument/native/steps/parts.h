// Follows which part of a step each thread is in: input, forward, backward and so on.
#pragma once

#include "core/steps.h"

namespace opprof {

// What is kept from entering a part in order to leave it.
struct PartTicket {
  ThreadState* thread = nullptr;  // null if the part was not entered
  uint32_t epoch = 0;
  StepPart outer = StepPart::kOther;

  bool is_entered() const { return thread != nullptr; }
};

// A part keeps all that it calls: a layer in a data set is input, and one that backward runs again
// is backward. There are two exceptions. Communication is taken out of whatever computes, and an
// optimizer's closure runs the forward and backward passes.
inline bool can_enter(StepPart outer, StepPart part) {
  if (outer == part || outer == StepPart::kInput) return false;
  return outer == StepPart::kOther || outer == StepPart::kOptimizer ||
         part == StepPart::kCommunication;
}

// If the part is entered, the thread's sums are then as of its beginning.
inline PartTicket enter_part(ThreadState& thread, StepPart part) {
  StepState& state = step_state(thread);
  const StepPart outer = state.part;
  if (!can_enter(outer, part)) return {};
  advance_to_now(thread);
  state.part = part;
  return {&thread, state.epoch, outer};
}

// Returns false if the part was not entered, or was entered before a fork or in another recording.
inline bool leave_part(const PartTicket& ticket) {
  ThreadState* thread = ticket.thread;
  if (thread == nullptr || thread != opprof_thread || ticket.epoch != load(recording.epoch) ||
      !is_recording()) {
    return false;
  }
  advance_to_now(*thread);
  // Greenlets leave parts in any order, and one that has been left must not come back.
  if (thread->steps.part != StepPart::kOther) thread->steps.part = ticket.outer;
  return true;
}

}  // namespace opprof
