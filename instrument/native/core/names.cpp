#include "core/names.h"

#include <cstring>

#include "base/atomics.h"
#include "core/segment.h"

namespace opprof {
namespace {

HashIndex<NameId, kMaxNames> name_index;  // kNoRange, which is 0, is never looked up
uint32_t names_used = 0;
uint32_t pool_used = 0;

auto find(std::string_view text, Framework framework, Span span) {
  return name_index.find(hash_of(text), [=](NameId id) {
    const Name& name = segment->names[id];
    const bool differs = rarely(name.length != text.size()) || rarely(Span{name.span} != span) ||
                         rarely(Framework{name.framework} != framework);
    return !differs && memcmp(segment->name_pool + name.offset, text.data(), text.size()) == 0;
  });
}

// Ranges such as "step 1234" never stop coming, so they may fill only half the table.
bool has_room(size_t length, Span span) {
  const size_t share = span == Span::kRange ? 2 : 1;
  return load(names_used) < kMaxNames / share && load(pool_used) + length <= kNamePoolBytes / share;
}

NameId append(std::string_view text, Framework framework, Span span) {
  const auto id = static_cast<NameId>(names_used);
  memcpy(segment->name_pool + pool_used, text.data(), text.size());
  segment->names[id] = {pool_used, static_cast<uint16_t>(text.size()),
                        static_cast<uint8_t>(framework), static_cast<uint8_t>(span)};
  publish(pool_used, pool_used + text.size());
  publish(names_used, id + 1);
  publish(segment->header.name_count, names_used);
  return id;
}

[[gnu::cold, gnu::noinline]] NameId add_name(std::string_view text, Framework framework,
                                             Span span) {
  if (!has_room(text.size(), span)) return overflow_name(framework, span);
  TableLock lock;
  const auto [slot, known] = find(text, framework, span);
  if (known != 0) return known;
  if (!has_room(text.size(), span)) return overflow_name(framework, span);
  const NameId id = append(text, framework, span);
  publish(slot, id);
  return id;
}

}  // namespace

NameId intern_name(std::string_view text, Framework framework, Span span) {
  if (text.size() > kMaxNameBytes) {
    text = {text.data(), kMaxNameBytes};
    count_loss(Loss::kNameCut);
  }
  const NameId id = find(text, framework, span).entry;
  return id != 0 ? id : add_name(text, framework, span);
}

std::string_view text_of(NameId name) {
  const Name& entry = segment->names[name];
  return {reinterpret_cast<const char*>(segment->name_pool) + entry.offset, entry.length};
}

NameId overflow_name(Framework framework, Span span) {
  if (span == Span::kRange) return kOtherRanges;
  return static_cast<NameId>(kOtherOps + static_cast<uint8_t>(framework));
}

NameId overflow_name(NameId name) {
  const Name& entry = segment->names[name];
  return overflow_name(Framework{entry.framework}, Span{entry.span});
}

bool names_are_filling_up() { return names_used > kMaxNames / 4 || pool_used > kNamePoolBytes / 4; }

void reset_names() {
  if (names_used != 0) name_index.clear();
  names_used = pool_used = 0;
  append("", Framework::kUser, Span::kRange);
  append("(other ranges)", Framework::kUser, Span::kRange);
  for (uint8_t framework = 0; framework < kFrameworkCount; ++framework) {
    append("(other ops)", Framework{framework}, Span::kOp);
  }
}

void copy_names_to(Segment& other) {
  memcpy(other.names, segment->names, names_used * sizeof(Name));
  memcpy(other.name_pool, segment->name_pool, pool_used);
  other.header.name_count = names_used;
}

}  // namespace opprof
