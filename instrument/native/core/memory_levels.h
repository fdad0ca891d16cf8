// Records the memory in use, as a series of events on the threads that change it.
#pragma once

#include <string_view>

#include "core/op_stack.h"
#include "core/recording.h"

namespace opprof {

// An event holds the new level and not the change, so that a lost one spoils none of the others.
inline void record_level(ThreadState& thread, std::string_view name, uint16_t device,
                         uint64_t bytes) {
  if (!is_counting_now()) return;
  catch_up_on_phases(thread);
  thread.write_event({thread.clock.now(), bytes, intern_name(name, Framework::kUser, Span::kLevel),
                      static_cast<uint16_t>(Span::kLevel), device});
}

}  // namespace opprof
