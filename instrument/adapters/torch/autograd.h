// Joins torch's backward nodes to their forward ops, by sequence number and forward thread.
#pragma once

#include <string_view>

#include "core/threads.h"

namespace opprof::torch {

// The engine wraps each node in a scope of this name and the node's. That scope also covers the
// node's hooks, and the summing of its gradients.
constexpr std::string_view kEngineScope = "autograd::engine::evaluate_function: ";

// Gives the innermost op the line and the layer of the node that this RecordFunction stands for.
void join_to_forward(ThreadState& thread, uintptr_t function);

}  // namespace opprof::torch
