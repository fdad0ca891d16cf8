// Starts the agent in a forked child.
#pragma once

namespace opprof {

// For the child's pthread_atfork handler, after the parent's state has been forgotten.
void queue_child_function();

}  // namespace opprof
