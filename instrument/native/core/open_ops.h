// Mirrors each thread's open ops in the segment, so that a hung or killed process can be read.
#pragma once

#include <algorithm>

#include "call_sites/sites.h"
#include "core/segment.h"
#include "core/threads.h"

namespace opprof {

// Reading the line of every op as it begins would cost too much. It is read for an op's first
// calls, and for as many after each long one. A lost update only changes which calls those are.
constexpr uint8_t kCallsWithLine = 4;
inline uint8_t calls_since_long_one[kMaxNames];

inline void note_long_call(NameId name) { publish(calls_since_long_one[name], 0); }

inline BreakdownId line_if_it_may_last(ThreadState& thread, NameId name) {
  const uint8_t calls = load(calls_since_long_one[name]);
  if (!rarely(calls < kCallsWithLine)) return kNoBreakdown;
  publish(calls_since_long_one[name], calls + 1);
  return current_line(thread);
}

inline uint64_t* open_op_entries(const ThreadState& thread) {
  return segment->open_ops[thread.slot];
}

// Call it before the stack grows. One store holds the whole entry, so no reader sees half of one.
inline void publish_open_op(const ThreadState& thread, const OpFrame& frame, uint64_t line) {
  publish(open_op_entries(thread)[thread.depth],
          frame.resumed_ns >> kOpenOpTickBits << 32 | line << 16 | frame.name);
}

// Call it after the stack has shrunk.
inline void withdraw_open_op(const ThreadState& thread) {
  publish(open_op_entries(thread)[thread.depth], 0);
}

// Closes the gap that an op leaves when it ends below the top of the stack.
inline void shift_open_ops(const ThreadState& thread, size_t ended_depth) {
  uint64_t* entries = open_op_entries(thread);
  std::copy(entries + ended_depth + 1, entries + thread.depth, entries + ended_depth);
}

}  // namespace opprof
