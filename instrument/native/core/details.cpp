#include "core/details.h"

#include <cstring>

#include "core/segment.h"

namespace opprof {
namespace {

static_assert(kDetailCount == 3);
constexpr uint64_t kRowLimits[kDetailCount] = {kSiteRows, kModuleRows, kShapeRows};
constexpr DetailId kFirstOwnId = kOtherDetails + kDetailCount;

// The writer's own counts: the segment's could have been changed from outside.
struct Tables {
  uint32_t values;
  uint32_t pool_bytes;
  uint32_t rows;
  uint32_t overflow_rows;
  uint32_t values_of[kDetailCount];
  uint32_t pool_bytes_of[kDetailCount];
  uint32_t rows_of[kDetailCount];
  uint16_t shapes_of_op[kMaxNames];
  HashIndex<DetailId, kDetailValues * kDetailCount> value_index;
  RowIndex<kMaxDetailRows> row_index;
} used;

auto find_value(Detail kind, std::string_view text) {
  return used.value_index.find(hash_of(text), [=](DetailId id) {
    return segment->details.values[id].kind == static_cast<uint8_t>(kind) &&
           text_of_detail(id) == text;
  });
}

bool has_room_for_value(uint8_t kind, size_t length) {
  return load(used.values_of[kind]) < kDetailValues - kFirstOwnId &&
         load(used.pool_bytes_of[kind]) + length <= kDetailPoolBytes;
}

[[gnu::cold, gnu::noinline]] DetailId add_value(Detail kind, std::string_view text) {
  const auto number = static_cast<uint8_t>(kind);
  if (!has_room_for_value(number, text.size())) return overflow_detail(kind);
  TableLock lock;
  const auto [slot, known] = find_value(kind, text);
  if (known != kNoDetail) return known;
  if (!has_room_for_value(number, text.size())) return overflow_detail(kind);
  Details& details = segment->details;
  const auto id = static_cast<DetailId>(kFirstOwnId + used.values++);
  memcpy(details.pool + used.pool_bytes, text.data(), text.size());
  details.values[id] = {used.pool_bytes, static_cast<uint16_t>(text.size()), number};
  used.pool_bytes += static_cast<uint32_t>(text.size());
  publish(used.pool_bytes_of[number], used.pool_bytes_of[number] + text.size());
  publish(used.values_of[number], used.values_of[number] + 1);
  publish(details.value_count, id + 1);
  publish(slot, id);
  return id;
}

uint64_t pack(NameId op, DetailId id) { return uint64_t{op} << 16 | id; }

Row* existing_row(NameId op, DetailId id) {
  return used.row_index.find(pack(op, id), segment->details.rows);
}

bool has_room_for_row(NameId op, Detail kind, DetailId id) {
  if (id == overflow_detail(kind)) return load(used.overflow_rows) < kDetailOverflowRows;
  if (kind == Detail::kShape) return has_room_for_shape(op);
  const auto number = static_cast<uint8_t>(kind);
  return load(used.rows_of[number]) < kRowLimits[number];
}

void count_up(uint32_t& count) { publish(count, count + 1); }

Row* row_if_room(NameId op, Detail kind, DetailId id) {
  if (!has_room_for_row(op, kind, id)) return existing_row(op, id);
  TableLock lock;
  if (Row* row = existing_row(op, id)) return row;
  if (!has_room_for_row(op, kind, id)) return nullptr;
  const uint32_t number = used.rows++;
  Row& row = segment->details.rows[number];
  row.name = op;
  row.range = id;
  used.row_index.add(pack(op, id), number);
  if (id == overflow_detail(kind)) {
    count_up(used.overflow_rows);
  } else {
    count_up(used.rows_of[static_cast<uint8_t>(kind)]);
    if (kind == Detail::kShape) publish(used.shapes_of_op[op], used.shapes_of_op[op] + 1);
  }
  publish(segment->details.row_count, used.rows);
  return &row;
}

[[gnu::cold, gnu::noinline]] Row* closest_row(NameId op, Detail kind, DetailId id) {
  Row* row = row_if_room(op, kind, id);
  if (row == nullptr) row = existing_row(op, overflow_detail(kind));
  if (row == nullptr) row = row_if_room(op, kind, overflow_detail(kind));
  if (row == nullptr) __atomic_fetch_add(&segment->details.left_out, 1, __ATOMIC_RELAXED);
  return row;
}

}  // namespace

DetailId find_detail(Detail kind, std::string_view text) { return find_value(kind, text).entry; }

DetailId intern_detail(Detail kind, std::string_view text) {
  if (text.size() > kMaxNameBytes) text = {text.data(), kMaxNameBytes};
  const DetailId id = find_detail(kind, text);
  return id != kNoDetail ? id : add_value(kind, text);
}

std::string_view text_of_detail(DetailId id) {
  const DetailValue& value = segment->details.values[id];
  return {reinterpret_cast<const char*>(segment->details.pool) + value.offset, value.length};
}

void add_to_details(const OpFrame& frame, uint64_t duration_ns) {
  const TableUse use(opprof_thread->is_using_tables);
  if (use.is_refused()) return;
  for (uint8_t kind = 0; kind < kDetailCount; ++kind) {
    const DetailId id = frame.details[kind];
    if (id == kNoDetail) continue;
    Row* row = existing_row(frame.name, id);
    if (row == nullptr) row = closest_row(frame.name, Detail{kind}, id);
    if (row != nullptr) add_to_detail_row(*row, frame.epoch, duration_ns, frame.phases);
  }
}

bool has_room_for_shape(NameId op) {
  return load(used.shapes_of_op[op]) < kShapesPerOp &&
         load(used.rows_of[static_cast<uint8_t>(Detail::kShape)]) < kShapeRows;
}

void forget_details() {
  // Untouched pages stay out of memory.
  if (used.values == 0 && used.rows == 0) return;
  memset(&used, 0, sizeof used);
  Details& details = segment->details;
  details.value_count = details.row_count = details.left_out = 0;
}

}  // namespace opprof
