// Tells whether any viewer still reads the segment.
//
// Each viewer holds a lease: a descriptor of the segment with a read lock on it. The kernel drops
// the lock when the viewer ends, however it ends, and keeps it while the viewer is merely stalled.
#pragma once

#include <cstdint>

namespace opprof {

// Takes over a new segment's descriptor, against which leases are made and checked.
void keep_descriptor(int fd);

// Whether the descriptor is still ours. The program may have closed it and reused its number.
bool has_descriptor();

// Maps all of the segment again after unmap_tables. Returns false, with errno set, if it cannot.
bool remap_segment();

// Closes the descriptor in a forked child, which must not take its parent's viewers for its own.
void forget_viewers();

// Returns a descriptor that the caller passes on and closes; or -1, with errno set.
int open_lease();

// Makes the process count as watched without a lease, as for a reader inside the process.
void set_held(bool held);

// Sets whether, where leases cannot be checked, a viewer is assumed until one requests a stop.
void set_assumes_viewer(bool assumes);

bool is_watched();

// Threads that run ops call this periodically. With no viewer left, it stops the recording and has
// the agent remove its hooks. It also tells the agent of options that a viewer has requested. So
// the agent needs no thread of its own to wait for either.
[[gnu::cold, gnu::noinline]] void check_viewers(uint64_t now_ns);

}  // namespace opprof
