// Hooks in libcupti, which tell the collector about another tool's call before it takes effect.
//
// The hooks are patched into libcupti's symbol table, so every later lookup finds them. They are
// never removed: tools keep the addresses, and a later recording must know what the tools have done
// in the meantime.
#pragma once

namespace opprof {

// Any thread may call these, but not with the collector's lock.

// Hooks each loaded copy of libcupti, and dlsym in the loaded libraries that may load another.
void hook_cupti();

// Removes the hooks on dlsym. They matter only while opprof is subscribed to CUPTI or about to be.
void unhook_dlsym();

}  // namespace opprof
