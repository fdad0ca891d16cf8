#include "core/ranges.h"

#include <algorithm>

#include "core/op_stack.h"
#include "core/recording.h"
#include "tasks/tasks.h"

namespace opprof {
namespace {

constexpr auto kRangeSpan = static_cast<uint16_t>(Span::kRange);

OpenRange* free_entry(ThreadState& thread) {
  for (uint32_t slot = 0; slot < thread.range_slots_used; ++slot) {
    if (load(thread.ranges[slot].serial) == 0) return &thread.ranges[slot];
  }
  if (thread.range_slots_used == kMaxOpenRanges) return nullptr;
  return &thread.ranges[thread.range_slots_used++];
}

void write_event(ThreadState& thread, const OpenRange& entry, uint64_t now_ns) {
  if (load(entry.is_suspended) || !is_counting(entry.epoch)) return;
  const uint64_t start_ns = load(entry.start_ns);
  thread.write_event(
      {start_ns, std::max(now_ns, start_ns) - start_ns, entry.name, kRangeSpan, entry.depth});
}

}  // namespace

RangeLabel add_label(ThreadState& thread, NameId name, uint32_t epoch, uint64_t now_ns) {
  OpenRange* entry = free_entry(thread);
  if (entry == nullptr) return {};
  const uint64_t serial = ++thread.last_serial;
  entry->start_ns = now_ns;
  entry->epoch = epoch;
  entry->name = name;
  entry->depth = static_cast<uint8_t>(entry - thread.ranges);
  entry->is_suspended = false;
  publish(entry->serial, serial);
  thread.newest_range = entry;
  return {entry, serial};
}

void remove_label(ThreadState* thread, RangeLabel label, uint64_t now_ns) {
  if (label.entry == nullptr || load(label.entry->serial) != label.serial) return;
  if (thread != nullptr) write_event(*thread, *label.entry, now_ns);
  // The entry is freed last, so that open_spans.cpp finds the range either open or in the ring.
  replace(label.entry->serial, label.serial, uint64_t{0});
}

RangeTicket begin_range(ThreadState& thread, std::string_view name, RangeUse use) {
  RangeTicket ticket{};
  ticket.name = intern_name(name, Framework::kUser, Span::kRange);
  ticket.start_ns = checked_now(thread);
  ticket.epoch = load(recording.counting_epoch);
  if (ticket.epoch == 0) ticket.epoch = epoch_for_early_range(ticket.start_ns);
  if (use == RangeUse::kLabelsOps) resume_range(thread, ticket, ticket.start_ns);
  return ticket;
}

void resume_range(ThreadState& thread, RangeTicket& ticket, uint64_t now_ns) {
  if (!rarely(is_in_task())) {
    ticket.label = add_label(thread, ticket.name, ticket.epoch, now_ns);
  } else if (Task* task = running_task()) {
    ticket.of_task = begin_task_range(thread, *task, ticket, now_ns);
    ticket.belongs_to_task = ticket.of_task != nullptr;
  }
}

// The ticket keeps its removed label, so that end_range() writes no second event.
void suspend_range(ThreadState& thread, RangeTicket& ticket) {
  if (std::exchange(ticket.belongs_to_task, false)) ticket.label = end_task_range(ticket.of_task);
  remove_label(&thread, ticket.label, checked_now(thread));
}

uint64_t end_range(const RangeTicket& ticket) {
  const RangeLabel label = ticket.belongs_to_task ? end_task_range(ticket.of_task) : ticket.label;
  ThreadState* thread = is_counting(ticket.epoch) ? this_thread() : nullptr;
  uint64_t end_ns = 0;
  if (thread != nullptr) {
    end_ns = std::max(checked_now(*thread), ticket.start_ns);
    const uint64_t duration_ns = end_ns - ticket.start_ns;
    add_call({thread->slot, ticket.name, kNoRange}, ticket.epoch, duration_ns, PhaseTimes{});
    if (label.entry == nullptr && !ticket.belongs_to_task) {
      thread->write_event({ticket.start_ns, duration_ns, ticket.name, kRangeSpan, 0});
    }
  }
  remove_label(thread, label, end_ns);
  return end_ns;
}

void suspend_labels(ThreadState& thread, uint64_t now_ns) {
  for (uint32_t slot = 0; slot < thread.range_slots_used; ++slot) {
    OpenRange& entry = thread.ranges[slot];
    if (load(entry.serial) != 0) write_event(thread, entry, now_ns);
    publish(entry.is_suspended, true);
  }
  thread.newest_range = nullptr;
}

void resume_labels(ThreadState& thread, uint64_t now_ns) {
  for (uint32_t slot = 0; slot < thread.range_slots_used; ++slot) {
    publish(thread.ranges[slot].start_ns, now_ns);
    publish(thread.ranges[slot].is_suspended, false);
  }
  find_newest_range(thread);
}

void find_newest_range(ThreadState& thread) {
  thread.newest_range = nullptr;
  uint64_t newest = 0;
  for (uint32_t slot = 0; slot < thread.range_slots_used; ++slot) {
    const uint64_t serial = load(thread.ranges[slot].serial);
    if (serial > newest && !thread.ranges[slot].is_suspended) {
      newest = serial;
      thread.newest_range = &thread.ranges[slot];
    }
  }
}

}  // namespace opprof
