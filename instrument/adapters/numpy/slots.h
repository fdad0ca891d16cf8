// The words in NumPy's objects that point to a hook while the adapter is on. There are thousands,
// all in writable memory that is never freed. Everything here needs the GIL.
#pragma once

#include <cstddef>
#include <cstdint>

namespace opprof::numpy {

using Word = uintptr_t;

// Words of CPython's type objects, which are the same in every version.
constexpr size_t kBasicSizeWord = 4, kHashWord = 15;

inline Word& word_at(void* object, size_t index) { return static_cast<Word*>(object)[index]; }

template <typename Pointer>
Word as_word(Pointer pointer) {
  return reinterpret_cast<Word>(pointer);
}

// Adds a slot, and patches it at once if the adapter is on. Returns false if there is no room.
bool add_slot(Word& slot, Word hook);

// Patches or restores all slots, except any that another tool has taken meanwhile.
void switch_slots(bool on);

}  // namespace opprof::numpy
