#include "core/names.h"

#include <cstring>

#include "base/atomics.h"
#include "core/segment.h"

namespace opprof {
namespace {

// Never more than half full, so every probe ends.
constexpr size_t kIndexBits = 14;
constexpr size_t kIndexSize = 1 << kIndexBits;
static_assert(kIndexSize >= 2 * kMaxNames);

NameId name_index[kIndexSize];  // 0 is empty: kNoRange is never looked up
uint32_t names_used = 0;
uint32_t pool_used = 0;

// The index entry that holds the name, or the empty one where it belongs.
NameId& find(std::string_view text, Framework framework, Span span, NameId& found) {
  for (size_t probe = hash_of(text) >> (64 - kIndexBits);; probe = (probe + 1) % kIndexSize) {
    found = load(name_index[probe]);
    const Name& name = segment->names[found];
    if (found == 0 ||
        (name.length == text.size() && name.framework == static_cast<uint8_t>(framework) &&
         name.span == static_cast<uint8_t>(span) &&
         memcmp(segment->name_pool + name.offset, text.data(), text.size()) == 0)) {
      return name_index[probe];
    }
  }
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
  NameId id;
  NameId& entry = find(text, framework, span, id);
  if (id != 0) return id;
  if (!has_room(text.size(), span)) return overflow_name(framework, span);
  id = append(text, framework, span);
  publish(entry, id);
  return id;
}

}  // namespace

uint64_t hash_of(std::string_view text) {
  constexpr uint64_t kMixer = 0x9e3779b97f4a7c15;
  uint64_t hash = text.size();
  uint64_t word = 0;
  if (text.size() < sizeof word) {
    for (const char letter : text) word = word << 8 | static_cast<uint8_t>(letter);
  } else {
    for (size_t at = 0; at + sizeof word < text.size(); at += sizeof word) {
      memcpy(&word, text.data() + at, sizeof word);
      hash = (hash ^ word) * kMixer;
      hash ^= hash >> 32;
    }
    memcpy(&word, text.data() + text.size() - sizeof word, sizeof word);
  }
  return (hash ^ word) * kMixer;
}

NameId intern_name(std::string_view text, Framework framework, Span span) {
  if (text.size() > kMaxNameBytes) {
    text = {text.data(), kMaxNameBytes};
    count_loss(Loss::kNameCut);
  }
  NameId id;
  find(text, framework, span, id);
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

bool names_are_scarce() { return names_used > kMaxNames / 4 || pool_used > kNamePoolBytes / 4; }

void reset_names() {
  if (names_used != 0) memset(name_index, 0, sizeof name_index);
  names_used = pool_used = 0;
  append("", Framework::kUser, Span::kRange);
  append("(other ranges)", Framework::kUser, Span::kRange);
  append("(model steps)", Framework::kUser, Span::kRange);
  append("(marked steps)", Framework::kUser, Span::kRange);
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
