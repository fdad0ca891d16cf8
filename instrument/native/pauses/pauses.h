// Pauses: the time in which a thread collects garbage, imports, compiles or waits for the GIL.
//
// Each nanosecond belongs to the innermost pause or op. So a pause within an op counts in that op's
// Total but not in its Self, and a thread's pause events never overlap each other.
#pragma once

#include <string_view>

#include "core/threads.h"

namespace opprof {

// What a pause is summed under.
struct PauseKey {
  Pause kind;
  NameId name;
  BreakdownId site;
  uint32_t other_tid;  // the thread that caused it, unless that is the paused one
};

// A pause in which the thread runs other code, which may pause too, or run ops.
struct OpenPause {
  uint32_t epoch;  // 0 for no pause
  PauseKey key;
  bool is_timed;  // false until the thread has a state
};

// Returns the name for a pause's events, which is that of its kind unless a text is given. Returns
// kNoRange if the table of names is full.
NameId intern_pause(Pause kind, std::string_view text = {});

// Returns the calling thread's innermost pause, or null. A module that has run ops is the program
// at work, so its import is no pause from then on.
const PauseKey* innermost_pause();

// Begins a pause, and returns the one around it, which end_pause() resumes. The caller keeps it by
// value, because greenlets move the C stack.
OpenPause begin_pause(const PauseKey& key);
void end_pause(const OpenPause& outer);

// A wait runs no code, so its cause can be given afterwards. Both functions return the time.
uint64_t begin_wait(ThreadState& thread);
uint64_t end_wait(ThreadState& thread);
void add_pause(ThreadState& thread, const PauseKey& key, uint64_t start_ns, uint64_t end_ns);

// Tells readers whether this kind is measured. If not, its time is unknown and not 0.
void set_measured(Pause kind, bool is_measured);

// Empties the table of causes. The caller holds the TableLock.
void forget_pauses();

}  // namespace opprof
