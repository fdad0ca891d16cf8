// The GPU collector's life: waiting for the program to use CUDA, recording, and making way.
// None of these may be called with the GIL held, since they can wait for CUPTI.
#pragma once

#include <string_view>

namespace opprof {

// Starts at once if CUDA is in use. Otherwise it starts when the driver calls cuda_injection.cpp,
// if `driver_will_call`, or else when a thread of its own finds CUDA initialised.
void start_collector(std::string_view cupti_folders, bool driver_will_call);

// Brings the segment up to date with the work that has finished.
void flush_collector();

void stop_collector();

// Stops for good, and leaves CUPTI to another tool that is about to use it.
void make_way_for_another_tool();

// Whether the machine has an NVIDIA driver. It loads nothing.
bool has_driver();

}  // namespace opprof
