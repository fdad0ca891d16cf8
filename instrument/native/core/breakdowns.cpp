#include "core/breakdowns.h"

#include <cstring>

#include "core/segment.h"

namespace opprof {
namespace {

static_assert(kBreakdownCount == 3);
constexpr uint64_t kRowLimits[kBreakdownCount] = {kSiteRows, kModuleRows, kShapeRows};
constexpr BreakdownId kFirstOwnId = kOtherBreakdowns + kBreakdownCount;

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

Row* existing_row(NameId op, BreakdownId id) {
  return used.row_index.find(pack(op, id), segment->breakdowns.rows);
}

bool has_room_for_row(NameId op, Breakdown kind, BreakdownId id) {
  if (id == overflow_breakdown(kind)) return load(used.overflow_rows) < kBreakdownOverflowRows;
  if (kind == Breakdown::kShape) return has_room_for_shape(op);
  const auto number = static_cast<uint8_t>(kind);
  return load(used.rows_of[number]) < kRowLimits[number];
}

void count_up(uint32_t& count) { publish(count, count + 1); }

Row* row_if_room(NameId op, Breakdown kind, BreakdownId id) {
  if (!has_room_for_row(op, kind, id)) return existing_row(op, id);
  TableLock lock;
  if (Row* row = existing_row(op, id)) return row;
  if (!has_room_for_row(op, kind, id)) return nullptr;
  const uint32_t number = used.rows++;
  Row& row = segment->breakdowns.rows[number];
  row.name = op;
  row.range = id;
  used.row_index.add(pack(op, id), number);
  if (id == overflow_breakdown(kind)) {
    count_up(used.overflow_rows);
  } else {
    count_up(used.rows_of[static_cast<uint8_t>(kind)]);
    if (kind == Breakdown::kShape) publish(used.shapes_of_op[op], used.shapes_of_op[op] + 1);
  }
  publish(segment->breakdowns.row_count, used.rows);
  return &row;
}

[[gnu::cold, gnu::noinline]] Row* closest_row(NameId op, Breakdown kind, BreakdownId id) {
  Row* row = row_if_room(op, kind, id);
  if (row == nullptr) row = existing_row(op, overflow_breakdown(kind));
  if (row == nullptr) row = row_if_room(op, kind, overflow_breakdown(kind));
  if (row == nullptr) __atomic_fetch_add(&segment->breakdowns.left_out, 1, __ATOMIC_RELAXED);
  return row;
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

void add_to_breakdowns(const OpFrame& frame, uint64_t duration_ns) {
  const TableUse use(opprof_thread->is_using_tables);
  if (use.is_refused()) return;
  for (uint8_t kind = 0; kind < kBreakdownCount; ++kind) {
    const BreakdownId id = frame.breakdowns[kind];
    if (id == kNoBreakdown) continue;
    Row* row = existing_row(frame.name, id);
    if (row == nullptr) row = closest_row(frame.name, Breakdown{kind}, id);
    if (row != nullptr) add_to_breakdown_row(*row, frame.epoch, duration_ns, frame.phases);
  }
}

bool has_room_for_shape(NameId op) {
  return load(used.shapes_of_op[op]) < kShapesPerOp &&
         load(used.rows_of[static_cast<uint8_t>(Breakdown::kShape)]) < kShapeRows;
}

void forget_breakdowns() {
  // Clearing unused tables would make their pages resident.
  if (used.values == 0 && used.rows == 0) return;
  memset(&used, 0, sizeof used);
  Breakdowns& breakdowns = segment->breakdowns;
  breakdowns.value_count = breakdowns.row_count = breakdowns.left_out = 0;
}

}  // namespace opprof
