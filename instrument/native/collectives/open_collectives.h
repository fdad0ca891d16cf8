// Keeps a process's newest collectives in the segment, each with its number and its line.
#pragma once

#include <string_view>

#include "core/threads.h"

namespace opprof {

// Refers to an entry in the segment, or to none if `start_ns` is 0.
struct CollectiveTicket {
  uint64_t start_ns;
  uint32_t index;
};

// Whether a range of torch's stands for a back end's work, as "gloo:all_reduce" does.
bool is_collective(std::string_view range);

// Notes a call of torch's that hands a collective to its back end, such as c10d::allreduce_. Gloo
// runs it later on another thread, which cannot know the line.
[[gnu::noinline]] void queue_if_collective(ThreadState& thread, NameId call);

// A collective that begins within another on the same thread is a part of it, and gets no entry.
CollectiveTicket begin_collective(ThreadState& thread, std::string_view name);

// Any thread may end a collective.
void end_collective(CollectiveTicket ticket);

}  // namespace opprof
