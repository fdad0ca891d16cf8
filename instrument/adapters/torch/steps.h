// The parts of a step that torch has no Python function for.
#pragma once

#include <string_view>

#include "steps/parts.h"

namespace opprof::torch {

struct OptimizerScope {
  PartTicket part;
  const void* updated = nullptr;
};

// Enters the optimizer's part if the scope is one of those that torch puts around its calls.
OptimizerScope begin_optimizer_scope(ThreadState& thread, std::string_view name);
void end_optimizer_scope(const OptimizerScope& scope);

}  // namespace opprof::torch
