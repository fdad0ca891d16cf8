// Scopes are for frameworks that bracket ops and phases with objects whose ends are unreliable: an
// end may come twice, or be skipped by an exception.
#pragma once

#include <cstdlib>

#include "core/op_stack.h"
#include "core/ranges.h"
#include "core/segment.h"

namespace opprof {

inline uint64_t filter_bit(OpKey key) { return uint64_t{1} << (hash_word(key) >> 58); }

// A Bloom filter, which rejects nearly all keys that have no open scope without a search.
inline bool may_be_open(const ThreadState& thread, OpKey key) {
  return (thread.scope_filter & filter_bit(key)) != 0;
}

inline void push_scope(ThreadState& thread, OpKey key, Span span, RangeTicket* range = nullptr) {
  thread.scopes[thread.open_scopes++] = {key, thread.scope_filter, range, span};
  thread.scope_filter |= filter_bit(key);
}

inline void open_op_scope(ThreadState& thread, OpKey key, NameId name, OpRole role) {
  if (rarely(thread.open_scopes == kMaxOpenScopes)) return count_loss(Loss::kTooDeep);
  push_scope(thread, key, Span::kOp);
  begin_op(thread, key, name, role);
}

inline void open_phase_scope(ThreadState& thread, OpKey key, Phase phase) {
  if (rarely(!is_armed(thread, phase) || thread.open_scopes == kMaxOpenScopes)) return;
  push_scope(thread, key, Span::kPhase);
  enter_phase(thread, phase);
}

inline void open_range_scope(ThreadState& thread, OpKey key, std::string_view name) {
  if (thread.open_scopes == kMaxOpenScopes) return count_loss(Loss::kTooDeep);
  if (auto* ticket = static_cast<RangeTicket*>(malloc(sizeof(RangeTicket)))) {
    *ticket = begin_range(thread, name, RangeUse::kLabelsOps);
    push_scope(thread, key, Span::kRange, ticket);
  }
}

[[gnu::cold, gnu::noinline]] inline void close_range_scope(RangeTicket* ticket) {
  end_range(*ticket);
  free(ticket);
}

// Closes a scope and those left open within it. A key that has no open scope is ignored.
inline void close_scope(ThreadState& thread, OpKey key) {
  uint32_t position = thread.open_scopes;
  while (rarely(position > 0 && thread.scopes[position - 1].key != key)) --position;
  if (rarely(position == 0)) return;
  do {
    const OpenScope& scope = thread.scopes[--thread.open_scopes];
    thread.scope_filter = scope.outer_filter;
    if (scope.span == Span::kPhase) {
      leave_phase(thread);
    } else if (scope.span == Span::kOp) {
      end_op(thread, scope.key);
    } else {
      close_range_scope(scope.range);
    }
  } while (rarely(thread.open_scopes >= position));
}

}  // namespace opprof
