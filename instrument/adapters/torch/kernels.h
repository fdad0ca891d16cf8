// Times the kernels that torch calls through pointers, where there is no slot to hook.
#pragma once

#include <string_view>

#include "core/threads.h"

namespace opprof::torch {

// Puts the op that has just begun in its compute phase, if it comes from a library of kernels, such
// as quantized::linear or torchvision::nms. torch reports such an op just before it calls the
// kernel, and the ops that the kernel calls have rows of their own, so what is left is the kernel.
void time_library_kernel(ThreadState& thread, std::string_view name);

}  // namespace opprof::torch
