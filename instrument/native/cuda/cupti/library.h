// CUPTI and the CUDA driver, loaded at run time so that one build serves machines with neither.
#pragma once

#include <cupti_activity.h>
#include <cupti_callbacks.h>
#include <cupti_version.h>
#include <dlfcn.h>

#include <climits>
#include <string_view>

#include "cuda/cupti/functions.h"

namespace opprof {

inline void* cupti_handle = nullptr;
inline uint32_t cupti_version = 0;  // as in cupti_version.h

const char* file_name(const char* path);
bool starts_with(const char* text, const char* prefix);
bool is_cupti(const char* path);

// Sets the folders to search for libcupti, in order, each ended by a NUL.
void set_cupti_folders(std::string_view folders);

// The next five functions call the dynamic loader, so they rule out the collector's lock.

// Copies the path of the nth loaded library whose file name has this prefix, if there is one.
bool find_loaded(const char* prefix, char (&path)[PATH_MAX], size_t nth = 0);

// Returns whether the program has loaded the driver, and looks its functions up if so.
bool find_driver();

// Finds and opens libcupti, if there is one. Call it only once the program has started CUDA:
// without a driver, some versions crash.
void open_cupti();

// Loads the library with which CUPTI computes counters. Tracing does not need it, and it takes
// about 100 MB.
void load_nvperf();

// Returns whether libcupti is on this thread's stack, which means that another tool is starting it.
bool is_called_by_cupti();

// Both are false until `find_driver` has succeeded. Neither loads or initialises anything.
bool is_driver_found();
bool cuda_is_initialised();

// Returns whether `open_cupti` has opened a supported version. Otherwise a note says why not.
bool check_cupti();

// Returns the error's number and name. The text is valid until the next call.
const char* describe(CUptiResult result);

}  // namespace opprof
