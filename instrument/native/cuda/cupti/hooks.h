// Hooks in libcupti, through which the collector hears of another tool before that tool acts.
//
// They go into the library's own table of symbols, so every later lookup finds them, whoever makes
// it. They are never taken out: tools keep the addresses, and a later recording must know what the
// tools have done in the meantime.
#pragma once

namespace opprof {

// Any thread may call these, but not with the collector's lock.

// Hooks each loaded copy of libcupti, and dlsym in the loaded libraries that may load another.
void hook_cupti();

// Removes the hooks on dlsym. They matter only while opprof is subscribed to CUPTI or about to be.
void unhook_dlsym();

}  // namespace opprof
