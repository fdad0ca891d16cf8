// For frameworks that bracket ops and phases with objects, whose ends cannot be trusted: one may
// come twice, and an exception may keep another from coming at all.
#pragma once

#include "op_stack.h"
#include "recording.h"
#include "segment.h"

namespace opprof {

inline void open_op_scope(ThreadState& thread, OpKey key, NameId name, OpRole role) {
  if (rarely(thread.open_scopes == kMaxOpenScopes)) return count_loss(Loss::kTooDeep);
  thread.scopes[thread.open_scopes++] = {key, false};
  begin_op(thread, key, name, role);
}

inline void open_phase_scope(ThreadState& thread, OpKey key, Phase phase) {
  const bool armed = (thread.armed_hooks >> static_cast<uint8_t>(phase) & 1) != 0;
  if (rarely(!armed || thread.open_scopes == kMaxOpenScopes)) return;
  thread.scopes[thread.open_scopes++] = {key, true};
  enter_phase(thread, phase);
}

// Also closes what was left open within. Ignores a key that has no open scope.
inline void close_scope(ThreadState& thread, OpKey key) {
  uint32_t position = thread.open_scopes;
  while (position > 0 && thread.scopes[position - 1].key != key) --position;
  while (position > 0 && thread.open_scopes >= position) {
    const OpenScope& scope = thread.scopes[--thread.open_scopes];
    scope.is_phase ? leave_phase(thread) : end_op(thread, scope.key);
  }
}

// The end of a scope that was open when the hooks came out was never seen. Call before opening one.
inline void close_scopes_of_earlier_epochs(ThreadState& thread) {
  const uint32_t epoch = load(recording.epoch);
  if (!rarely(thread.scopes_epoch != epoch)) return;
  while (thread.open_scopes > 0) close_scope(thread, thread.scopes[0].key);
  thread.scopes_epoch = epoch;
}

}  // namespace opprof
