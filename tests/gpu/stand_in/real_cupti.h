// NVIDIA's own library, which walks the records, names the calls and configures the metrics.
#pragma once

#include <dlfcn.h>

#include "stand_in.h"

// In a namespace of its own it cannot find the stand-in driver, nor the stand-in's functions.
inline void* real_function(const char* name) {
  static void* const library = dlmopen(LM_ID_NEWLM, REAL_CUPTI, RTLD_LAZY);
  void* function = library != nullptr ? dlsym(library, name) : nullptr;
  require(function != nullptr, "the real CUPTI loads");
  return function;
}

#define REAL(name) reinterpret_cast<decltype(&name)>(real_function(#name))
