// The stack of a thread's open ops. Each nanosecond is charged to one phase of the innermost op
// that has a row. That is why phases add up to Self and Ratios to 1, in whatever order ops end.
#pragma once

#include "core/threads.h"

namespace opprof {

// Begins an op, and returns whether it has a row. The nesting rules may hide it.
bool begin_op(ThreadState& thread, OpKey key, NameId name, OpRole role);

// Restarts the clock of the op that has just begun, to leave opprof's own work out of its time.
void restart_op(ThreadState& thread);

// Charges all of the op that has just begun to compute, which saves two clock reads.
inline void make_all_compute(ThreadState& thread) {
  constexpr auto kCompute = static_cast<uint8_t>(Phase::kCompute);
  thread.top().hooked_phases = kCompute;
  thread.top().phases.seen = 1u << kCompute;
}

// Ends the op with this key. A key that has no open op is ignored.
void end_op(ThreadState& thread, OpKey key);

// Takes the innermost op off the stack while its task or generator is suspended. That time counts
// only in its Total, and each interval in which it ran is an event of its own. The phase log must
// be empty.
OpFrame suspend_op(ThreadState& thread, uint64_t now_ns);

// Puts a suspended op back on the stack. Returns false if the stack is full.
bool resume_op(ThreadState& thread, const OpFrame& suspended, uint64_t now_ns);
void end_suspended_op(const OpFrame& frame);

// Takes the innermost op off the stack, although other threads go on with its work.
OpFrame hand_over_op(ThreadState& thread);

// Ends such an op on whichever thread has finished it. The time since `handed_over_ns` is its
// compute if it was all compute until then. Otherwise that time belongs to the ops within it.
void end_handed_over_op(OpFrame frame, uint64_t handed_over_ns);

// Discards an op that ends on another thread than `owner`, where it cannot be timed.
void abandon_op(ThreadState& owner, OpKey key);

// Sets the phase mark (a Phase plus 1, or 0) of the open op with this key, and returns the old one.
uint8_t mark_phase(ThreadState& thread, OpKey key, uint8_t marked_phase);

inline bool is_armed(const ThreadState& thread, Phase phase) {
  return (thread.hooks.armed_phases >> static_cast<uint8_t>(phase) & 1) != 0;
}

// Phase changes by hooks, which nest properly. A phase may be entered only if it is armed.
void enter_phase(ThreadState& thread, Phase phase);
void leave_phase(ThreadState& thread);
bool is_in_hooked_phase(ThreadState& thread, Phase phase);

void apply_phase_log_out_of_line(ThreadState& thread);

// Applies the logged phase changes. Call it before using the top frame's phases and before writing
// an event, so that the ring stays in the order in which events end.
inline void catch_up_on_phases(ThreadState& thread) {
  if (rarely(thread.hooks.changes != 0)) apply_phase_log_out_of_line(thread);
}

// Returns the time for an event. When due, it also corrects the clock and checks the viewers.
uint64_t checked_now(ThreadState& thread);

}  // namespace opprof
