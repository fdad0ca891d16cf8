// Hash functions, and a fixed-size hash table with open addressing.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <string_view>
#include <type_traits>

#include "base/atomics.h"

namespace opprof {

// The upper bits of these hashes are the best mixed, so a table takes its index from those.
constexpr uint64_t hash_word(uint64_t word) { return word * 0x9e3779b97f4a7c15; }

inline uint64_t hash_address(const void* address) {
  return hash_word(reinterpret_cast<uintptr_t>(address));
}

inline uint64_t hash_of(std::string_view text) {
  uint64_t hash = text.size();
  uint64_t word = 0;
  if (text.size() < sizeof word) {
    for (const char character : text) word = word << 8 | static_cast<uint8_t>(character);
  } else {
    for (size_t at = 0; at + sizeof word < text.size(); at += sizeof word) {
      memcpy(&word, text.data() + at, sizeof word);
      hash = hash_word(hash ^ word);
      hash ^= hash >> 32;
    }
    memcpy(&word, text.data() + text.size() - sizeof word, sizeof word);
  }
  return hash_word(hash ^ word);
}

// An Entry is an integer, a pointer or a small struct that converts to bool. False means empty.
// The caller adds at most kMaxEntries, which by default leaves the table half empty.
//
// Integers and pointers can be looked up without a lock while one writer publishes new ones.
template <typename Entry, size_t kMaxEntries, int kBits = 65 - __builtin_clzll(kMaxEntries - 1)>
class HashIndex {
 public:
  struct Lookup {
    Entry& slot;  // holds the entry, or is the empty slot where it belongs
    Entry entry;  // what the slot held during the search
  };

  // `matches` is called only on entries that are not empty.
  template <typename Matches>
  Lookup find(uint64_t hash, Matches matches) {
    for (size_t index = home_of(hash);; index = (index + 1) % kSize) {
      const Entry entry = read(slots_[index]);
      if (!rarely(entry && !matches(entry))) return {slots_[index], entry};
    }
  }

  // Empties a slot. Later entries move up, because tombstones would fill the table in a long run.
  // No other thread may be searching.
  template <typename HashOfEntry>
  void remove(Entry& slot, HashOfEntry hash_of_entry) {
    auto gap = static_cast<size_t>(&slot - slots_);
    for (size_t next = (gap + 1) % kSize; slots_[next]; next = (next + 1) % kSize) {
      const size_t distance_from_home = (next - home_of(hash_of_entry(slots_[next]))) % kSize;
      if (distance_from_home >= (next - gap) % kSize) {
        slots_[gap] = slots_[next];
        gap = next;
      }
    }
    slots_[gap] = {};
  }

  void clear() { std::fill_n(slots_, kSize, Entry{}); }

 private:
  static constexpr size_t kSize = size_t{1} << kBits;
  static_assert(kMaxEntries < kSize, "a search ends only at an empty slot");

  static size_t home_of(uint64_t hash) { return hash >> (64 - kBits); }

  static Entry read(const Entry& slot) {
    if constexpr (std::is_scalar_v<Entry>) return load(slot);
    return slot;
  }

  Entry slots_[kSize];
};

}  // namespace opprof
