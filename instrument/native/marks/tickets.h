// What this agent keeps in a MarkTicket. A range mark's ticket is a RangeTicket.
#pragma once

#include <cstring>

#include "core/threads.h"
#include "marks/sink.h"

namespace opprof {

struct OpTicket {
  ThreadState* owner;  // null if the stack had no room, as in a deep recursion
  OpKey key;
  uint64_t start_ns;
  uint32_t epoch;
  NameId name;
  NameId range;
};

struct PhaseTicket {
  ThreadState* owner;
  OpKey op;
  uint8_t own_mark;
  uint8_t outer_mark;
};

template <typename Ticket>
bool wrap(const Ticket& ticket, MarkTicket* wrapped) {
  static_assert(sizeof ticket <= sizeof *wrapped);
  memcpy(wrapped, &ticket, sizeof ticket);
  return true;
}

template <typename Ticket>
Ticket unwrap(const MarkTicket* wrapped) {
  Ticket ticket;
  memcpy(&ticket, wrapped, sizeof ticket);
  return ticket;
}

}  // namespace opprof
