// The slots through which a loaded library calls functions (its GOT), and calling those ourselves.
#pragma once

#include <cstdint>

namespace opprof {

// Other threads may be calling through the slot. Returns false if it cannot be made writable.
bool write_slot(const void** slot, const void* function);

template <typename Result, typename... Arguments>
Result call(uintptr_t function, Arguments... arguments) {
  return reinterpret_cast<Result (*)(Arguments...)>(function)(arguments...);
}

}  // namespace opprof
