// For frameworks that bracket ops and phases with objects, whose ends cannot be trusted: one may
// come twice, and an exception may keep another from coming at all.
#pragma once

#include "op_stack.h"
#include "recording.h"
#include "segment.h"

namespace opprof {

inline uint64_t filter_bit(OpKey key) { return uint64_t{1} << (key * 0x9e3779b97f4a7c15 >> 58); }

// Turns away nearly all keys that have no open scope, without a search.
inline bool may_be_open(const ThreadState& thread, OpKey key) {
  return (thread.scope_filter & filter_bit(key)) != 0;
}

inline void push_scope(ThreadState& thread, OpKey key, bool is_phase) {
  thread.scopes[thread.open_scopes++] = {key, thread.scope_filter, is_phase};
  thread.scope_filter |= filter_bit(key);
}

inline void open_op_scope(ThreadState& thread, OpKey key, NameId name, OpRole role) {
  if (rarely(thread.open_scopes == kMaxOpenScopes)) return count_loss(Loss::kTooDeep);
  push_scope(thread, key, false);
  begin_op(thread, key, name, role);
}

inline void open_phase_scope(ThreadState& thread, OpKey key, Phase phase) {
  const bool armed = (thread.armed_hooks >> static_cast<uint8_t>(phase) & 1) != 0;
  if (rarely(!armed || thread.open_scopes == kMaxOpenScopes)) return;
  push_scope(thread, key, true);
  enter_phase(thread, phase);
}

// Also closes what was left open within. Ignores a key that has no open scope.
inline void close_scope(ThreadState& thread, OpKey key) {
  uint32_t position = thread.open_scopes;
  while (rarely(position > 0 && thread.scopes[position - 1].key != key)) --position;
  if (rarely(position == 0)) return;
  do {
    const OpenScope& scope = thread.scopes[--thread.open_scopes];
    thread.scope_filter = scope.outer_filter;
    scope.is_phase ? leave_phase(thread) : end_op(thread, scope.key);
  } while (rarely(thread.open_scopes >= position));
}

[[gnu::cold, gnu::noinline]] inline void close_all_scopes(ThreadState& thread) {
  while (thread.open_scopes > 0) close_scope(thread, thread.scopes[0].key);
}

// The end of a scope that was open when the hooks came out was never seen. Call before opening one.
inline void close_scopes_of_earlier_epochs(ThreadState& thread) {
  const uint32_t epoch = load(recording.epoch);
  if (thread.scopes_epoch != epoch) close_all_scopes(thread);
  thread.scopes_epoch = epoch;
}

}  // namespace opprof
