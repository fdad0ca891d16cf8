// Helpers for the slots through which a loaded library calls functions (its GOT).
#pragma once

#include <cstdint>

namespace opprof {

// Whether the slot is in a RELRO area. This takes a lock of the loader, which may be stuck in a
// forked child.
bool is_read_only(const void** slot);

template <typename Result, typename... Arguments>
Result call(uintptr_t function, Arguments... arguments) {
  return reinterpret_cast<Result (*)(Arguments...)>(function)(arguments...);
}

}  // namespace opprof
