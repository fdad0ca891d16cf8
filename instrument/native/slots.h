// Writing to the slots through which a loaded library calls functions (its GOT).
#pragma once

namespace opprof {

// Other threads may be calling through the slot. Returns false if it cannot be made writable.
bool write_slot(const void** slot, const void* function);

}  // namespace opprof
