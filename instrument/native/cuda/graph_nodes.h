// Records the op in which each node of a CUDA graph was captured, so that the sampler can attribute
// replayed work to it.
#pragma once

#include <cupti_callbacks.h>

namespace opprof {

void watch_graph_nodes(CUpti_SubscriberHandle subscriber);

// CUPTI calls this on the thread that creates the node, inside the launch that is being captured.
void on_graph_resource(CUpti_CallbackId id, const CUpti_ResourceData& resource);

}  // namespace opprof
