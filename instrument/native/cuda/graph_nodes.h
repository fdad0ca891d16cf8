// Notes which op each node of a CUDA graph was captured in, for when a replay runs its work.
#pragma once

#include <cupti_callbacks.h>

namespace opprof {

void watch_graph_nodes(CUpti_SubscriberHandle subscriber);

// CUPTI calls on the thread that makes the node, inside the launch that is being captured.
void on_graph_resource(CUpti_CallbackId id, const CUpti_ResourceData& resource);

}  // namespace opprof
