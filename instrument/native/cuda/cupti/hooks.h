// Hooks in libcupti, through which the collector hears of another tool before that tool acts.
//
// They go into the library's own table of symbols, so every later lookup finds them, whoever makes
// it. They are never taken out: tools keep the addresses, and a later recording must know what the
// tools have done in the meantime.
#pragma once

namespace opprof {

// Hooks each loaded copy of libcupti, and the loaded libraries that may bring another. For any
// thread.
void hook_cupti();

}  // namespace opprof
