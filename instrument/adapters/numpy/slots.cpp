#include "adapters/numpy/slots.h"

#include "base/atomics.h"

namespace opprof::numpy {
namespace {

struct Slot {
  Word* word;
  Word original;
  Word stand_in;
};

constexpr size_t kMaxSlots = 8192;
Slot slots[kMaxSlots];
size_t slots_used = 0;
bool is_on = false;

void follow_switch(const Slot& slot) {
  if (*slot.word == (is_on ? slot.original : slot.stand_in)) {
    publish(*slot.word, is_on ? slot.stand_in : slot.original);
  }
}

}  // namespace

bool add_slot(Word& slot, Word stand_in) {
  if (slots_used == kMaxSlots) return false;
  follow_switch(slots[slots_used++] = {&slot, slot, stand_in});
  return true;
}

void switch_slots(bool on) {
  is_on = on;
  // Nothing here lets go of the GIL, so to Python all slots change at once.
  for (size_t index = 0; index < slots_used; ++index) follow_switch(slots[index]);
}

}  // namespace opprof::numpy
