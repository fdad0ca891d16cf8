#include "call_sites/shapes.h"

#include <algorithm>
#include <numeric>

#include "call_sites/sites.h"
#include "core/breakdowns.h"
#include "core/op_stack.h"
#include "core/segment.h"

namespace opprof {
namespace {

constexpr size_t kListedTensors = 4;
// An op's shapes become a family once more than this many differ in one variable alone.
constexpr int kSeparateShapes = 8;
// The op's last rows are kept for families that take whatever else comes.
constexpr size_t kFixedShapesPerOp = kShapesPerOp - 16;

using SizeMask = uint64_t;  // a bit for each size of a shape
constexpr size_t kMaxSizes = 64;

bool is_digit(char character) { return character >= '0' && character <= '9'; }

// Calls on_size(index, value, digits) for each size, and on_other(character) for the rest.
template <typename OnSize, typename OnOther>
void scan(std::string_view text, OnSize on_size, OnOther on_other) {
  size_t index = 0;
  for (size_t at = 0; at < text.size();) {
    const char before = at > 0 ? text[at - 1] : '\0';
    const bool may_be_size = before == '[' || before == ',' || before == ' ';
    if (!may_be_size || !is_digit(text[at]) || index == kMaxSizes) {
      on_other(text[at++]);
      continue;
    }
    const size_t first = at;
    uint64_t value = 0;
    for (; at < text.size() && is_digit(text[at]); ++at) value = value * 10 + (text[at] & 15);
    on_size(index++, value, std::string_view(text.data() + first, at - first));
  }
}

uint64_t mixed(uint64_t hash, uint64_t word) { return hash_word(hash ^ hash >> 29 ^ word) + 1; }

struct Sizes {
  explicit Sizes(std::string_view text) {
    scan(
        text, [&](size_t, uint64_t value, std::string_view) { values[count++] = value; },
        [&](char character) { pattern = mixed(pattern, uint8_t(character) | count << 8); });
  }

  // The hash of all but the sizes in the mask.
  uint64_t family(SizeMask varying) const {
    uint64_t hash = pattern;
    for (size_t at = 0; at < count; ++at) hash = mixed(hash, varying >> at & 1 ? 0 : values[at]);
    return hash;
  }

  uint64_t pattern = 0;  // the hash of the dtypes and brackets
  size_t count = 0;
  uint64_t values[kMaxSizes];
};

// Shapes that differ from one shape in the same direction lie on a line: they have one variable.
struct Difference {
  Difference() = default;

  Difference(const Sizes& from, const Sizes& to) {
    const auto step_at = [&](size_t at) { return int64_t(to.values[at] - from.values[at]); };
    int64_t unit = 0;
    for (size_t at = 0; at < from.count; ++at) {
      if (step_at(at) != 0) varying |= SizeMask{1} << at;
      unit = std::gcd(unit, step_at(at));
    }
    if (varying == 0) return;
    if (step_at(size_t(__builtin_ctzll(varying))) < 0) unit = -unit;
    for (size_t at = 0; at < from.count; ++at) {
      direction = mixed(direction, uint64_t(step_at(at) / unit));
    }
  }

  SizeMask varying = 0;
  uint64_t direction = 0;
};

// The writer's own copy of what it needs to find a SizeRange.
struct Family {
  NameId op;
  BreakdownId id;
  SizeMask varying;
  uint64_t hash;
};

Family families[kSizeRanges];
uint32_t family_count = 0;

const Family* find_family(NameId op, const Sizes& sizes) {
  const Family* end = families + load(family_count);
  const Family* found = std::find_if<const Family*>(families, end, [&](const Family& each) {
    return each.op == op && each.hash == sizes.family(each.varying);
  });
  return found != end ? found : nullptr;
}

const Family* add_family(NameId op, std::string_view text, const Sizes& sizes, SizeMask varying,
                         bool has_one_variable) {
  if (size_t(__builtin_popcountll(varying)) > kVaryingSizes) return nullptr;
  TextBuffer starred;
  scan(
      text,
      [&](size_t at, uint64_t, std::string_view digits) {
        starred.add(varying >> at & 1 ? "*" : digits);
      },
      [&](char character) { starred.add(character); });
  const BreakdownId id = intern_breakdown(Breakdown::kShape, starred.text());
  TableLock lock;
  if (const Family* known = find_family(op, sizes)) return known;
  if (family_count == kSizeRanges || id == overflow_breakdown(Breakdown::kShape)) return nullptr;
  SizeRange& range = segment->breakdowns.size_ranges[family_count] = {};
  range.name = op;
  range.value = id;
  range.has_one_variable = has_one_variable;
  std::fill_n(range.lowest, kVaryingSizes, UINT64_MAX);
  families[family_count] = {op, id, varying, sizes.family(varying)};
  publish(family_count, family_count + 1);
  publish(segment->breakdowns.size_range_count, family_count);
  return &families[family_count - 1];
}

// Starts a family if the op has had many shapes like this one, or has no room for another shape.
[[gnu::cold, gnu::noinline]] const Family* start_family(NameId op, std::string_view text,
                                                        const Sizes& sizes) {
  if (load(family_count) == kSizeRanges || !has_room_for_shape(op, kShapesPerOp)) return nullptr;
  BreakdownId ids[kShapesPerOp];
  Difference differences[kShapesPerOp];
  Difference* end = differences;
  SizeMask all_varying = 0;
  for (size_t at = 0, count = list_shapes(op, ids); at < count; ++at) {
    const Sizes other(text_of_breakdown(ids[at]));
    if (other.pattern != sizes.pattern || other.count != sizes.count) continue;
    const Difference& latest = *end++ = Difference(sizes, other);
    all_varying |= latest.varying;
    const auto is_alike = [&](const Difference& each) {
      return each.direction == latest.direction;
    };
    if (std::count_if(differences, end, is_alike) == kSeparateShapes) {
      return add_family(op, text, sizes, latest.varying, true);
    }
  }
  if (has_room_for_shape(op, kFixedShapesPerOp) || all_varying == 0) return nullptr;
  return add_family(op, text, sizes, all_varying, false);
}

// Finds the line that most of the family's calls come from, by Boyer and Moore's majority vote.
void vote_for_line(SizeRange& range, BreakdownId line) {
  if (range.line_votes == 0) range.line = line;
  range.line == line ? ++range.line_votes : --range.line_votes;
}

void add_to_family(ThreadState& thread, const Family& family, const Sizes& sizes) {
  const BreakdownId line = current_line(thread);
  SizeRange& range = segment->breakdowns.size_ranges[&family - families];
  const uint64_t unlocked = lock_row(range.sequence);
  uint64_t sum = 0;
  size_t index = 0;
  for (SizeMask left = family.varying; left != 0; left &= left - 1, ++index) {
    const uint64_t size = sizes.values[__builtin_ctzll(left)];
    range.lowest[index] = std::min(range.lowest[index], size);
    range.highest[index] = std::max(range.highest[index], size);
    sum += size;
  }
  if (range.reads++ != 0 && sum != range.last_sum)
    ++(sum > range.last_sum ? range.rises : range.falls);
  range.last_sum = sum;
  vote_for_line(range, line);
  publish(range.sequence, unlocked);
}

BreakdownId id_of_shape(ThreadState& thread, NameId op, std::string_view text) {
  const BreakdownId known = find_breakdown(Breakdown::kShape, text);
  if (known != kNoBreakdown && has_breakdown_row(op, known)) return known;
  const Sizes sizes(text);
  const Family* family = find_family(op, sizes);
  if (family == nullptr) family = start_family(op, text, sizes);
  if (family != nullptr) {
    add_to_family(thread, *family, sizes);
    return family->id;
  }
  // One op whose shapes never repeat must not use up the room for the others' texts.
  return has_room_for_shape(op, kShapesPerOp) ? intern_breakdown(Breakdown::kShape, text)
                                              : overflow_breakdown(Breakdown::kShape);
}

}  // namespace

bool ShapeText::begin_tensor(std::string_view dtype) {
  if (is_in_list_ && ++listed_ > kListedTensors) return false;
  if (!text_.text().empty()) text_.add(", ");
  if (is_in_list_ && listed_ == 1) text_.add('(');
  text_.add(dtype);
  text_.add('[');
  return true;
}

void ShapeText::end_list() {
  if (listed_ > kListedTensors) {
    text_.add(", ");
    text_.add_number(listed_ - kListedTensors);
    text_.add(" more");
  }
  if (listed_ > 0) text_.add(')');
  is_in_list_ = false;
}

void set_shape(ThreadState& thread, const ShapeText& shape) {
  set_breakdown(thread, Breakdown::kShape, id_of_shape(thread, thread.top().name, shape.text()));
  // A node's hooks run before it is given its inputs, and are part of its time.
  const OpRole role = thread.top().role;
  if (role != OpRole::kMark && role != OpRole::kBackwardNode) restart_op(thread);
}

void forget_size_ranges() {
  if (family_count != 0) segment->breakdowns.size_range_count = family_count = 0;
}

}  // namespace opprof
