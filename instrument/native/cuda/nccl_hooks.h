// Hooks on NCCL's functions, which note the kind and size of the collective that is being launched.
#pragma once

namespace opprof {

// Redirects the slots of the libraries that are linked to the loaded libnccl, and its own symbols,
// for whoever looks them up later, as ctypes does. Callers keep those addresses, so the hooks stay,
// and only pass calls on while nothing records.
void hook_nccl();

}  // namespace opprof
