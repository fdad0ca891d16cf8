// The CUDA driver loads this library when CUDA_INJECTION64_PATH names it. Every process under a
// launched command inherits that variable, so the library needs no Python, and does nothing in a
// process without the agent.

#include <dlfcn.h>

#include <climits>
#include <cstdio>
#include <cstring>

extern "C" int InitializeInjection() {
  constexpr int kSuccess = 1;
  Dl_info own;
  if (dladdr(reinterpret_cast<void*>(InitializeInjection), &own) == 0) return kSuccess;
  const char* slash = strrchr(own.dli_fname, '/');
  const int folder_length = slash != nullptr ? static_cast<int>(slash + 1 - own.dli_fname) : 0;
  char path[PATH_MAX];
  snprintf(path, sizeof path, "%.*s%s", folder_length, own.dli_fname, OPPROF_NATIVE_FILE);
  if (void* agent = dlopen(path, RTLD_LAZY | RTLD_NOLOAD)) {
    if (void* start = dlsym(agent, "opprof_cuda_is_starting"))
      reinterpret_cast<void (*)()>(start)();
  }
  return kSuccess;
}
