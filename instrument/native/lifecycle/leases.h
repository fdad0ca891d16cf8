// Whether anyone still reads the segment.
//
// Each viewer holds a lease: a descriptor of the segment with a read lock on it. The kernel drops
// the lock when the viewer ends, however it ends, and keeps it while the viewer is merely stalled.
#pragma once

#include <cstdint>

namespace opprof {

// Takes over a new segment's descriptor, against which leases are made and checked.
void keep_descriptor(int fd);

// The program may have closed it, and may be using its number for something else.
bool has_descriptor();

// Maps all of the segment again after unmap_tables. Returns false, with errno set, if it cannot.
bool remap_segment();

// For a forked child, which must not take its parent's viewers for its own.
void forget_viewers();

// Returns a descriptor that the caller passes on and closes; or -1, with errno set.
int open_lease();

// A reader inside the process needs no lease.
void set_held(bool held);

// What to assume when leases cannot be checked: that there is one until a viewer asks for a stop.
void set_assumes_viewer(bool assumes);

bool is_watched();

// Called now and then by threads that run ops. With nobody watching it stops the recording, and has
// the agent take its hooks out; it also tells the agent of options that a viewer has asked for.
// So the agent needs no thread of its own while it waits for either.
[[gnu::cold, gnu::noinline]] void check_viewers(uint64_t now_ns);

}  // namespace opprof
