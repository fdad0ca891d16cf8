// Times garbage collections, as a C function in gc.callbacks. All of this needs the GIL.
#pragma once

#include "pauses/pauses.h"

namespace opprof {

// A collection holds the GIL, so it also pauses the threads that wait for that.
struct Collection {
  PauseKey key;
  uint64_t start_ns;
  uint64_t end_ns;
};

// A finaliser can give up the GIL before its collection ends. Its thread calls this as it does.
void note_collection_so_far();

// Returns the newest collection that took long, with the thread that ran it as `other_tid`.
const Collection& last_long_collection();

}  // namespace opprof
