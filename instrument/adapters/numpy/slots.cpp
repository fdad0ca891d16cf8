#include "adapters/numpy/slots.h"

#include "base/atomics.h"

namespace opprof::numpy {
namespace {

struct Slot {
  Word* word;
  Word original;
  Word hook;
};

constexpr size_t kMaxSlots = 8192;
Slot slots[kMaxSlots];
size_t slots_used = 0;
bool is_on = false;

void follow_switch(const Slot& slot) {
  if (*slot.word == (is_on ? slot.original : slot.hook)) {
    publish(*slot.word, is_on ? slot.hook : slot.original);
  }
}

}  // namespace

bool add_slot(Word& slot, Word hook) {
  if (slots_used == kMaxSlots) return false;
  follow_switch(slots[slots_used++] = {&slot, slot, hook});
  return true;
}

void switch_slots(bool on) {
  is_on = on;
  // Nothing here lets go of the GIL, so to Python all slots change at once.
  for (size_t index = 0; index < slots_used; ++index) follow_switch(slots[index]);
}

}  // namespace opprof::numpy
