#include "core/breakdowns.h"

#include <cstring>

#include "call_sites/backward.h"
#include "call_sites/sampling.h"
#include "call_sites/shapes.h"
#include "core/segment.h"

namespace opprof {
namespace {

static_assert(kBreakdownCount == 3 && kBreakdownValues * kBreakdownCount <= kInBackward);
constexpr uint64_t kRowLimits[kBreakdownCount] = {kSiteRows, kModuleRows, kShapeRows};
constexpr BreakdownId kFirstOwnId = kEmptyBreakdowns + kBreakdownCount;

// An op's shapes form a list, from the newest. Entry 0 stands for its end.
struct ShapeLink {
  BreakdownId id;
  uint16_t earlier;
};

// The writer keeps its own counts, because another process could change those in the segment.
struct Tables {
  uint32_t values;
  uint32_t pool_bytes;
  uint32_t rows;
  uint32_t overflow_rows;
  uint32_t values_of[kBreakdownCount];
  uint32_t pool_bytes_of[kBreakdownCount];
  uint32_t rows_of[kBreakdownCount];
  uint16_t shapes_of_op[kMaxNames];
  uint16_t newest_shape_of_op[kMaxNames];
  ShapeLink shape_links[1 + kShapeRows];
  HashIndex<BreakdownId, kBreakdownValues * kBreakdownCount> value_index;
  RowIndex<kMaxBreakdownRows> row_index;
} used;

auto find_value(Breakdown kind, std::string_view text) {
  return used.value_index.find(hash_of(text), [=](BreakdownId id) {
    return segment->breakdowns.values[id].kind == static_cast<uint8_t>(kind) &&
           text_of_breakdown(id) == text;
  });
}

bool has_room_for_value(uint8_t kind, size_t length) {
  return load(used.values_of[kind]) < kBreakdownValues - kFirstOwnId &&
         load(used.pool_bytes_of[kind]) + length <= kBreakdownPoolBytes;
}

[[gnu::cold, gnu::noinline]] BreakdownId add_value(Breakdown kind, std::string_view text) {
  const auto number = static_cast<uint8_t>(kind);
  if (!has_room_for_value(number, text.size())) return overflow_breakdown(kind);
  TableLock lock;
  const auto [slot, known] = find_value(kind, text);
  if (known != kNoBreakdown) return known;
  if (!has_room_for_value(number, text.size())) return overflow_breakdown(kind);
  Breakdowns& breakdowns = segment->breakdowns;
  const auto id = static_cast<BreakdownId>(kFirstOwnId + used.values++);
  memcpy(breakdowns.pool + used.pool_bytes, text.data(), text.size());
  breakdowns.values[id] = {used.pool_bytes, static_cast<uint16_t>(text.size()), number};
  used.pool_bytes += static_cast<uint32_t>(text.size());
  publish(used.pool_bytes_of[number], used.pool_bytes_of[number] + text.size());
  publish(used.values_of[number], used.values_of[number] + 1);
  publish(breakdowns.value_count, id + 1);
  publish(slot, id);
  return id;
}

uint64_t pack(NameId op, BreakdownId id) { return uint64_t{op} << 16 | id; }

BreakdownRow* existing_row(NameId op, BreakdownId id) {
  return used.row_index.find(pack(op, id), segment->breakdowns.rows);
}

bool has_room_for_row(NameId op, Breakdown kind, BreakdownId id) {
  if (id < kFirstOwnId) return load(used.overflow_rows) < kBreakdownOverflowRows;
  if (kind == Breakdown::kShape) return has_room_for_shape(op, kShapesPerOp);
  const auto number = static_cast<uint8_t>(kind);
  return load(used.rows_of[number]) < kRowLimits[number];
}

void count_up(uint32_t& count) { publish(count, count + 1); }

void link_shape(NameId op, BreakdownId id) {
  const uint32_t link = used.rows_of[static_cast<uint8_t>(Breakdown::kShape)];
  used.shape_links[link] = {id, used.newest_shape_of_op[op]};
  publish(used.newest_shape_of_op[op], link);
  publish(used.shapes_of_op[op], used.shapes_of_op[op] + 1);
}

BreakdownRow* row_if_room(NameId op, Breakdown kind, BreakdownId id) {
  if (!has_room_for_row(op, kind, id)) return existing_row(op, id);
  TableLock lock;
  if (BreakdownRow* row = existing_row(op, id)) return row;
  if (!has_room_for_row(op, kind, id)) return nullptr;
  const uint32_t number = used.rows++;
  BreakdownRow& row = segment->breakdowns.rows[number];
  row.name = op;
  row.value = id;
  used.row_index.add(pack(op, id), number);
  if (id < kFirstOwnId) {
    count_up(used.overflow_rows);
  } else {
    count_up(used.rows_of[static_cast<uint8_t>(kind)]);
    if (kind == Breakdown::kShape) link_shape(op, id);
  }
  publish(segment->breakdowns.row_count, used.rows);
  return &row;
}

[[gnu::cold, gnu::noinline]] BreakdownRow* closest_row(NameId op, Breakdown kind, BreakdownId id) {
  BreakdownRow* row = row_if_room(op, kind, id);
  if (row != nullptr || id == empty_breakdown(kind)) return row;
  row = row_if_room(op, kind, overflow_breakdown(kind));
  if (row == nullptr) __atomic_fetch_add(&segment->breakdowns.left_out, 1, __ATOMIC_RELAXED);
  return row;
}

auto& histogram_of(const BreakdownRow& row) {
  return segment->breakdowns.histograms[&row - segment->breakdowns.rows];
}

[[gnu::cold, gnu::noinline]] void start_epoch(BreakdownRow& row, uint32_t epoch) {
  // Writing zeros to a histogram that was never used would make its pages resident.
  if (row.histogram_calls != 0) memset(histogram_of(row), 0, sizeof histogram_of(row));
  memset(&row.whole, 0, sizeof row - offsetof(BreakdownRow, whole));
  row.epoch = epoch;
}

uint64_t times(double weight, uint64_t amount) {
  return static_cast<uint64_t>(weight * static_cast<double>(amount));
}

void add(Unseen& unseen, double calls, uint64_t duration_ns, const PhaseTimes& phases) {
  if (calls == 0) return;
  unseen.millicalls += times(calls, 1000);
  unseen.total_ns += times(calls, duration_ns);
  for (size_t at = 0; at < kPhaseCount; ++at) unseen.phases_ns[at] += times(calls, phases.ns[at]);
}

void add(Denormals& denormals, const SampledCall& call) {
  if (call.denormal_calls != 0) {
    denormals.total_ns += call.denormal_calls * call.duration_ns;
    denormals.calls += 1;
    denormals.bucket_sum += histogram_bucket(call.duration_ns);
  } else if (call.is_free_of_denormals) {
    denormals.other_calls += 1;
    denormals.other_bucket_sum += histogram_bucket(call.duration_ns);
  }
}

}  // namespace

BreakdownId find_breakdown(Breakdown kind, std::string_view text) {
  return find_value(kind, text).entry;
}

BreakdownId intern_breakdown(Breakdown kind, std::string_view text) {
  if (text.size() > kMaxNameBytes) text = {text.data(), kMaxNameBytes};
  const BreakdownId id = find_breakdown(kind, text);
  return id != kNoBreakdown ? id : add_value(kind, text);
}

std::string_view text_of_breakdown(BreakdownId id) {
  const BreakdownValue& value = segment->breakdowns.values[id];
  return {reinterpret_cast<const char*>(segment->breakdowns.pool) + value.offset, value.length};
}

void add_to_breakdown(const OpFrame& frame, Breakdown kind, BreakdownId id,
                      const SampledCall& call) {
  if (id == kNoBreakdown) id = empty_breakdown(kind);
  if (id >= kFirstOwnId && kind != Breakdown::kShape && open_node(*opprof_thread) != nullptr) {
    id |= kInBackward;
  }
  BreakdownRow* row = existing_row(frame.name, id);
  if (row == nullptr && (row = closest_row(frame.name, kind, id)) == nullptr) return;
  const uint64_t unlocked = lock_row(row->sequence);
  if (row->epoch != frame.epoch) start_epoch(*row, frame.epoch);
  add_to_timings(*row, call.duration_ns, frame.phases);
  add(row->unseen_short, call.unseen_short_calls, call.duration_ns, frame.phases);
  add(row->unseen_long, call.unseen_long_calls, call.duration_ns, frame.phases);
  add(row->denormals, call);
  const double weight = 1 + call.unseen_short_calls + call.unseen_long_calls;
  row->lead_ns += times(weight, call.lead_ns);
  const bool has_room = is_exact(kind) || row < segment->breakdowns.rows + kDefaultHistograms;
  if (call.wants_histogram && has_room) {
    histogram_of(*row)[histogram_bucket(call.duration_ns)] += 1;
    row->histogram_calls += 1;
  }
  publish(row->sequence, unlocked);
}

bool has_breakdown_row(NameId op, BreakdownId id) { return existing_row(op, id) != nullptr; }

bool has_room_for_shape(NameId op, size_t limit) {
  return load(used.shapes_of_op[op]) < limit &&
         load(used.rows_of[static_cast<uint8_t>(Breakdown::kShape)]) < kShapeRows;
}

size_t list_shapes(NameId op, BreakdownId (&ids)[kShapesPerOp]) {
  size_t count = 0;
  for (uint16_t link = load(used.newest_shape_of_op[op]); link != 0 && count < kShapesPerOp;
       link = used.shape_links[link].earlier) {
    ids[count++] = used.shape_links[link].id;
  }
  return count;
}

void forget_breakdowns() {
  forget_op_sampling();
  forget_size_ranges();
  // Clearing unused tables would make their pages resident.
  if (used.values == 0 && used.rows == 0) return;
  memset(&used, 0, sizeof used);
  Breakdowns& breakdowns = segment->breakdowns;
  breakdowns.value_count = breakdowns.row_count = breakdowns.left_out = 0;
}

}  // namespace opprof
