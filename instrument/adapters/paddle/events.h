// Paddle's ops and phases, from the phi::RecordEvent objects that it brackets them with. Paddle
// makes these whether or not its profiler is on. Only their addresses and arguments are used.
#pragma once

#include <cstdint>

namespace opprof::paddle {

// Addresses in Paddle's libraries, in the order in which adapters/paddle/__init__.py passes them.
struct Functions {
  uintptr_t begin_with_text;
  uintptr_t begin_with_string;
  uintptr_t end;
  uintptr_t is_enabled;
  uintptr_t modern_name;  // has no stand-in
};

Functions stand_ins(const Functions& originals);

}  // namespace opprof::paddle
