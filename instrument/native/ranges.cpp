#include "ranges.h"

#include <algorithm>

#include "op_stack.h"
#include "recording.h"

namespace opprof {
namespace {

OpenRange* free_label(ThreadState& thread) {
  for (uint32_t slot = 0; slot < thread.range_slots_used; ++slot) {
    if (load(thread.ranges[slot].serial) == 0) return &thread.ranges[slot];
  }
  if (thread.range_slots_used == kMaxOpenRanges) return nullptr;
  return &thread.ranges[thread.range_slots_used++];
}

uint64_t record(const RangeTicket& ticket) {
  ThreadState* thread = this_thread();
  if (thread == nullptr) return 0;
  const uint64_t duration_ns =
      std::max(now_with_upkeep(*thread), ticket.start_ns) - ticket.start_ns;
  add_call({thread->slot, ticket.name, kNoRange}, ticket.epoch, duration_ns, PhaseTimes{});
  thread->write_event({ticket.start_ns, duration_ns, ticket.name,
                       static_cast<uint16_t>(Span::kRange), ticket.depth});
  return ticket.start_ns + duration_ns;
}

}  // namespace

RangeTicket begin_range(ThreadState& thread, std::string_view name, RangeUse use) {
  RangeTicket ticket{};
  ticket.name = intern_name(name, Framework::kUser, Span::kRange);
  ticket.start_ns = now_with_upkeep(thread);
  if (use == RangeUse::kLabelsOps) ticket.label = free_label(thread);
  if (ticket.label != nullptr) {
    ticket.serial = ++thread.last_serial;
    ticket.depth = static_cast<uint16_t>(ticket.label - thread.ranges);
    ticket.label->name = ticket.name;
    ticket.label->start_ns = ticket.start_ns;
    publish(ticket.label->serial, ticket.serial);
    thread.newest_range = ticket.label;
  }
  ticket.epoch = load(recording.counting_epoch);
  if (ticket.epoch == 0) ticket.epoch = epoch_for_early_range(ticket.start_ns);
  return ticket;
}

uint64_t end_range(const RangeTicket& ticket) {
  const uint64_t end_ns = is_counting(ticket.epoch) ? record(ticket) : 0;
  // Last, so that open_spans.cpp finds it either open or in the ring.
  if (ticket.label != nullptr) replace(ticket.label->serial, ticket.serial, uint64_t{0});
  return end_ns;
}

void find_newest_range(ThreadState& thread) {
  thread.newest_range = nullptr;
  uint64_t newest = 0;
  for (uint32_t slot = 0; slot < thread.range_slots_used; ++slot) {
    const uint64_t serial = load(thread.ranges[slot].serial);
    if (serial > newest) {
      newest = serial;
      thread.newest_range = &thread.ranges[slot];
    }
  }
}

}  // namespace opprof
