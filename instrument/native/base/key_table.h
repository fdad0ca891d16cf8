// A chained hash table whose items hold their own link. Unlike a HashIndex it has no size limit,
// and adding cannot fail. The caller must hold the GIL.
#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

#include "base/hash_index.h"

namespace opprof {

struct TableKey {
  uintptr_t first;
  uintptr_t second = 0;

  bool operator==(const TableKey& other) const {
    return first == other.first && second == other.second;
  }
};

// An Item has the fields `TableKey key` and `Item* next_in_bucket`.
template <typename Item>
class KeyTable {
 public:
  bool is_empty() const { return count_ == 0; }

  void add(Item* item) {
    item->next_in_bucket = std::exchange(bucket(item->key), item);
    ++count_;
  }

  // Returns the newest item with this key, or null.
  Item* find(TableKey key) {
    Item* item = is_empty() ? nullptr : bucket(key);
    while (item != nullptr && !(item->key == key)) item = item->next_in_bucket;
    return item;
  }

  void remove(Item* item) {
    Item** link = &bucket(item->key);
    while (*link != item) link = &(*link)->next_in_bucket;
    *link = item->next_in_bucket;
    --count_;
  }

  Item* take(TableKey key) {
    Item* item = find(key);
    if (item != nullptr) remove(item);
    return item;
  }

  void clear(void (*dispose)(Item*)) {
    for (Item** first = buckets_; !is_empty(); ++first) {
      while (Item* item = *first) {
        remove(item);
        dispose(item);
      }
    }
  }

 private:
  static constexpr int kBucketBits = 14;

  Item*& bucket(TableKey key) {
    return buckets_[hash_word(hash_word(key.first) + key.second) >> (64 - kBucketBits)];
  }

  Item* buckets_[1 << kBucketBits] = {};
  size_t count_ = 0;
};

}  // namespace opprof
