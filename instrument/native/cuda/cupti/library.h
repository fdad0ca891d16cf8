// CUPTI and the CUDA driver, loaded at run time so that one build serves machines with neither.
#pragma once

#include <cupti_activity.h>
#include <cupti_callbacks.h>
#include <cupti_version.h>
#include <dlfcn.h>

#include <string_view>

namespace opprof {

inline void* cupti_handle = nullptr;
inline void* driver_handle = nullptr;
inline uint32_t cupti_version = 0;  // as in cupti_version.h

// A function with the type that its header gives it; null in a version that lacks it.
#define OPPROF_FIND(handle, name) reinterpret_cast<decltype(&name)>(dlsym(handle, #name))
#define OPPROF_CUPTI(name, ...) call_if_found(OPPROF_FIND(cupti_handle, name), __VA_ARGS__)
#define OPPROF_DRIVER(name, ...) call_if_found(OPPROF_FIND(driver_handle, name), __VA_ARGS__)

constexpr int kNoSuchFunction = 999;  // an unknown error to both

template <typename Result, typename... Parameters, typename... Arguments>
Result call_if_found(Result (*function)(Parameters...), Arguments... arguments) {
  return function != nullptr ? function(arguments...) : static_cast<Result>(kNoSuchFunction);
}

const char* file_name(const char* path);
bool starts_with(const char* text, const char* prefix);
bool is_cupti(const char* path);

// These load and initialise nothing.
bool driver_is_loaded();
bool cuda_is_initialised();

// Whether the calling thread has come here from within CUPTI, which another tool is then starting.
bool is_called_by_cupti();

// Where to look for the library, in order, each ended by a NUL.
void set_cupti_folders(std::string_view folders);

// Needs the driver: without one, some versions crash. Returns false after explaining why not.
bool load_cupti();

// The library with which CUPTI works out counters. It takes about 100 MB, and tracing needs none
// of it.
void load_nvperf();

// Its number and name. The text lasts until the next call.
const char* describe(CUptiResult result);

}  // namespace opprof
