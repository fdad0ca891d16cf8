// A thread's open ops. Each nanosecond is charged to one phase of the innermost op with a row,
// which is why phases add up to Self and Ratios to 1, in whatever order ops end.
#pragma once

#include "core/threads.h"

namespace opprof {

// Applies the nesting rules, so the op may get no row. Returns whether it did.
bool begin_op(ThreadState& thread, OpKey key, NameId name, OpRole role);

// For the op that has just begun: leaves what opprof has done since out of its time.
void restart_op(ThreadState& thread);

// For the op that has just begun, if it is all compute. That spares two clock reads.
inline void make_all_compute(ThreadState& thread) {
  constexpr auto kCompute = static_cast<uint8_t>(Phase::kCompute);
  thread.top().hooked_phases = kCompute;
  thread.top().phases.seen = 1u << kCompute;
}

// Ignores a key that has no open op.
void end_op(ThreadState& thread, OpKey key);

// Takes the innermost op off the stack while its task waits. That time is in its Total alone, and
// each period in which it ran is an event of its own. The log must have been worked through.
OpFrame suspend_op(ThreadState& thread, uint64_t now_ns);

// Returns false if the stack is full.
bool resume_op(ThreadState& thread, const OpFrame& suspended, uint64_t now_ns);
void end_suspended_op(const OpFrame& frame);

// For an op that ends on another thread than `owner`, where it cannot be timed.
void abandon_op(ThreadState& owner, OpKey key);

// Sets the phase mark (a Phase plus 1, or 0) of the open op with this key, and returns the old one.
uint8_t mark_phase(ThreadState& thread, OpKey key, uint8_t marked_phase);

inline bool is_armed(const ThreadState& thread, Phase phase) {
  return (thread.hooks.armed_phases >> static_cast<uint8_t>(phase) & 1) != 0;
}

// For hooks, which nest properly. Entering needs the phase to be armed.
void enter_phase(ThreadState& thread, Phase phase);
void leave_phase(ThreadState& thread);
bool is_in_hooked_phase(ThreadState& thread, Phase phase);

void apply_phase_log_out_of_line(ThreadState& thread);

// Comes before any use of the top frame's phases, and before any other event, so that the ring
// stays in the order in which events end.
inline void catch_up_on_phases(ThreadState& thread) {
  if (rarely(thread.hooks.changes != 0)) apply_phase_log_out_of_line(thread);
}

// The time, for an event. The thread's clock is corrected and the viewers checked when that is due.
uint64_t checked_now(ThreadState& thread);

}  // namespace opprof
