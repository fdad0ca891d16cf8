// NVIDIA's own library, which walks the records, names the calls and configures the metrics.
#pragma once

#include <dlfcn.h>

#include "fake.h"

inline void* real_function(const char* name) {
  static void* const library = dlopen(REAL_CUPTI, RTLD_LAZY | RTLD_DEEPBIND);
  void* function = library != nullptr ? dlsym(library, name) : nullptr;
  require(function != nullptr, "the real CUPTI loads");
  return function;
}

#define REAL(name) reinterpret_cast<decltype(&name)>(real_function(#name))
