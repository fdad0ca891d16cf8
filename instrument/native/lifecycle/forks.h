// Starts the agent in a forked child.
#pragma once

namespace opprof {

// Arranges for the agent to start after Python's other fork hooks. The child's pthread_atfork
// handler calls this once the parent's state has been forgotten.
void queue_child_function();

}  // namespace opprof
