// Text notes from the collector to the sampler.
#pragma once

#include <cstdarg>
#include <cstdio>

#include "core/segment.h"

namespace opprof {

inline void add_formatted_note(const char* key, const char* format, va_list arguments) {
  char note[512];
  const int length = snprintf(note, sizeof note, "%s=", key);
  vsnprintf(note + length, sizeof note - static_cast<size_t>(length), format, arguments);
  add_note(note);
}

[[gnu::format(printf, 2, 3)]] inline void note(const char* key, const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  add_formatted_note(key, format, arguments);
  va_end(arguments);
}

// Notes why GPU work is not recorded, with the remedy. Always returns false.
[[gnu::format(printf, 1, 2)]] inline bool explain_no_gpu(const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  add_formatted_note("no_gpu", format, arguments);
  va_end(arguments);
  return false;
}

}  // namespace opprof
