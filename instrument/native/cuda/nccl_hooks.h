// Hooks on NCCL's functions, which record the kind and size of each collective as it is launched.
#pragma once

namespace opprof {

// Patches the GOT slots of the libraries that are linked to libnccl, and libnccl's symbol table for
// later lookups such as those of ctypes. Callers keep these addresses, so the hooks are never
// removed. While nothing records, they only forward calls.
void hook_nccl();

}  // namespace opprof
