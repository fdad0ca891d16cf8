// What the fake CUPTI tells of graphs. A handle here is the id that CUPTI would give for it.

#include <cupti.h>

#include "fake.h"

void notify_of_resource(CUpti_CallbackId id, void* descriptor);

namespace {

template <typename Handle>
Handle as(uint64_t id) {
  return reinterpret_cast<Handle>(id);
}

}  // namespace

extern "C" {

void fake_create_node(uint64_t node, bool is_kernel) {
  CUpti_GraphData data{};
  data.node = as<CUgraphNode>(node);
  data.nodeType = is_kernel ? CU_GRAPH_NODE_TYPE_KERNEL : CU_GRAPH_NODE_TYPE_MEMSET;
  notify_of_resource(CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED, &data);
}

void fake_clone_node(uint64_t node, uint64_t original) {
  CUpti_GraphData data{};
  data.node = as<CUgraphNode>(node);
  data.originalNode = as<CUgraphNode>(original);
  notify_of_resource(CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED, &data);
}

void fake_instantiate(uint64_t executable, uint64_t graph) {
  CUpti_GraphData data{};
  data.graph = as<CUgraph>(graph);
  data.graphExec = as<CUgraphExec>(executable);
  notify_of_resource(CUPTI_CBID_RESOURCE_GRAPHEXEC_CREATED, &data);
}

CUptiResult cuptiGetGraphNodeId(CUgraphNode node, uint64_t* id) {
  *id = reinterpret_cast<uint64_t>(node);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetGraphId(CUgraph graph, uint32_t* id) {
  *id = static_cast<uint32_t>(reinterpret_cast<uint64_t>(graph));
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetGraphExecId(CUgraphExec executable, uint32_t* id) {
  *id = static_cast<uint32_t>(reinterpret_cast<uint64_t>(executable));
  return CUPTI_SUCCESS;
}
}
