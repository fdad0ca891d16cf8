// Finds out whether a call met denormal numbers, which some processors handle many times slower.
//
// The processor's flag for that is sticky. It is cleared for the length of a chosen call, and then
// set again if it was set before. No function of C or NumPy that tests or clears flags uses it.
#pragma once

#include "core/threads.h"

namespace opprof {

inline void watch_denormals(OpFrame& frame) {
  const uint32_t status = cpu::float_status();
  frame.had_denormal_flag = (status & cpu::kDenormalFlag) != 0;
  if (frame.had_denormal_flag) cpu::set_float_status(status & ~cpu::kDenormalFlag);
}

// Lives while a call that has ended is recorded. It then leaves the flags as the program would see
// them without opprof, whose own arithmetic sets the one for inexact results.
class FloatFlags {
 public:
  explicit FloatFlags(const OpFrame& frame)
      : status_(cpu::float_status()),
        is_watched_(cpu::kDenormalFlag != 0 && frame.start_odds != 0 &&
                    frame.role != OpRole::kMark),
        cleared_(is_watched_ && frame.had_denormal_flag ? cpu::kDenormalFlag : 0) {}

  FloatFlags(const FloatFlags&) = delete;

  ~FloatFlags() {
    if (cpu::float_status() != (status_ | cleared_)) cpu::set_float_status(status_ | cleared_);
  }

  bool is_watched() const { return is_watched_; }
  bool met_denormals() const { return is_watched_ && (status_ & cpu::kDenormalFlag) != 0; }

 private:
  const uint32_t status_;
  const bool is_watched_;
  const uint32_t cleared_;
};

}  // namespace opprof
