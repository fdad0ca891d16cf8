#include "collectives/open_collectives.h"

#include <algorithm>

#include "call_sites/sites.h"
#include "core/recording.h"
#include "core/segment.h"
#include "module_parts.h"

namespace opprof {
namespace {

constexpr std::string_view kBackEnds[] = {"gloo:", "nccl:", "mpi:", "ucc:", "xccl:"};

// The NCCL collective that this thread began last.
thread_local CollectiveTicket newest_launch;

bool starts_with(std::string_view text, std::string_view start) {
  return text.size() >= start.size() && std::equal(start.begin(), start.end(), text.begin());
}

bool is_send_or_receive(std::string_view name) {
  return name.find(":send") != name.npos || name.find(":recv") != name.npos;
}

bool is_open(const CollectiveCall& entry) { return entry.start_ns != 0 && entry.end_ns == 0; }

// The start time tells an entry from a later one in its place, and from one in a new segment.
CollectiveCall* find_open(CollectiveTicket ticket) {
  CollectiveCall& entry = segment->collectives.entries[ticket.index];
  return is_open(entry) && entry.start_ns == ticket.start_ns ? &entry : nullptr;
}

// Returns the place of the oldest entry that has ended, or kMaxCollectives if all are open.
uint32_t free_index(CollectiveTable& table) {
  for (uint32_t tries = 0; tries < kMaxCollectives; ++tries) {
    const auto index = static_cast<uint32_t>(table.next_entry++ % kMaxCollectives);
    if (!is_open(table.entries[index])) return index;
  }
  return kMaxCollectives;
}

// Removes and returns the call that a collective comes from, or null if it was not seen.
const CollectiveCall* take_queued(CollectiveTable& table, const ThreadState& thread) {
  if (table.queue_start == table.queue_end) return nullptr;
  const CollectiveCall& newest = table.queue[(table.queue_end - 1) % kMaxCollectives];
  if (newest.thread == thread.slot) {  // the back end works on the caller's thread
    publish(table.queue_end, table.queue_end - 1);
    return &newest;
  }
  publish(table.queue_start, table.queue_start + 1);
  return &table.queue[(table.queue_start - 1) % kMaxCollectives];
}

// A call that fails starts no collective, and every later one would get the line of the one before.
// Such calls are those that are left when the back end has finished all its work.
void drop_failed_calls(CollectiveTable& table) {
  while (table.queue_start != table.queue_end &&
         table.queue[table.queue_start % kMaxCollectives].start_ns < table.idle_since_ns) {
    publish(table.queue_start, table.queue_start + 1);
  }
}

PyObject* py_count_from(PyObject*, PyObject* count) {
  const uint64_t made = count == Py_None ? kUnknownCount : PyLong_AsUnsignedLongLong(count);
  if (PyErr_Occurred()) return nullptr;
  if (owns_segment()) {
    TableLock lock;
    segment->collectives.count = 0;
    publish(segment->collectives.earlier, made);
  }
  Py_RETURN_NONE;
}

PyMethodDef functions[] = {
    {"count_from", py_count_from, METH_O, nullptr},
    {},
};

const NativePart part("collectives", functions);

}  // namespace

bool is_collective(std::string_view range) {
  const auto begins_range = [range](std::string_view start) { return starts_with(range, start); };
  return std::any_of(std::begin(kBackEnds), std::end(kBackEnds), begins_range);
}

void queue_if_collective(ThreadState& thread, NameId call) {
  const std::string_view name = text_of(call);
  if (!starts_with(name, "c10d::")) return;
  // These begin their work on the calling thread, and may begin none.
  if (is_send_or_receive(name) || starts_with(name, "c10d::monitored_barrier")) return;
  const BreakdownId site = current_line(thread);
  TableLock lock;
  CollectiveTable& table = segment->collectives;
  drop_failed_calls(table);
  if (table.queue_end - table.queue_start == kMaxCollectives) return;
  table.queue[table.queue_end % kMaxCollectives] = {monotonic_ns(), 0,           0, call,
                                                    site,           thread.slot, 0};
  publish(table.queue_end, table.queue_end + 1);
}

CollectiveTicket begin_collective(ThreadState& thread, std::string_view name) {
  const bool is_launch = starts_with(name, "nccl:"), is_pairwise = is_send_or_receive(name);
  const NameId id = intern_name(name, Framework::kUser, Span::kRange);
  CollectiveCall call{monotonic_ns(), 0, 0, id, current_line(thread), thread.slot, 0};
  TableLock lock;
  if (is_launch && find_open(newest_launch) != nullptr) return {};
  CollectiveTable& table = segment->collectives;
  if (const CollectiveCall* queued = is_pairwise ? nullptr : take_queued(table, thread)) {
    call.site = queued->site;
    call.thread = queued->thread;
  }
  // torch's own sequence numbers count sends and receives with gloo, but not with NCCL.
  if (!(is_launch && is_pairwise)) call.number = ++table.count;
  const uint32_t index = free_index(table);
  if (index == kMaxCollectives) return {};
  // The entry counts as ended until it is whole.
  CollectiveCall& entry = table.entries[index];
  call.end_ns = call.start_ns;
  publish(entry.end_ns, call.end_ns);
  entry = call;
  publish(entry.end_ns, 0);
  table.running += !is_pairwise;
  if (!is_pairwise) table.idle_since_ns = 0;
  if (is_launch) newest_launch = {call.start_ns, index};
  return {call.start_ns, index};
}

void end_collective(CollectiveTicket ticket) {
  if (ticket.start_ns == 0 || !owns_segment()) return;
  TableLock lock;
  CollectiveCall* entry = find_open(ticket);
  if (entry == nullptr) return;
  publish(entry->end_ns, monotonic_ns());
  CollectiveTable& table = segment->collectives;
  if (!is_send_or_receive(text_of(entry->name)) && --table.running == 0) {
    table.idle_since_ns = entry->end_ns;
  }
}

}  // namespace opprof
