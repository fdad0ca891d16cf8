// Text notes from the collector to the sampler.
#pragma once

#include <cstdarg>
#include <cstdio>

#include "core/segment.h"

namespace opprof {

[[gnu::format(printf, 2, 3)]] inline void note(const char* key, const char* format, ...) {
  char text[512];
  const int length = snprintf(text, sizeof text, "%s=", key);
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(text + length, sizeof text - static_cast<size_t>(length), format, arguments);
  va_end(arguments);
  add_note(text);
}

// The key of a note that says why GPU work is not recorded, and gives the remedy.
constexpr char kNoGpu[] = "no_gpu";

}  // namespace opprof
