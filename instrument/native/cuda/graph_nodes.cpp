#include "cuda/graph_nodes.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <initializer_list>

#include "base/clock.h"
#include "core/threads.h"
#include "cuda/cupti/library.h"
#include "cuda/ring.h"

namespace opprof {
namespace {

uint64_t id_of(CUgraphNode node) {
  uint64_t id = 0;
  return OPPROF_CALL(cuptiGetGraphNodeId, node, &id) == CUPTI_SUCCESS ? id : 0;
}

void add_copy(GpuRecordKind kind, uint64_t node, uint64_t original) {
  if (node == 0 || original == 0) return;
  GpuBatch batch;
  GpuRecord& record = batch.add(kind, 0, 0);
  record.node = node;
  record.graph = static_cast<uint32_t>(original >> 32);
  record.correlation = static_cast<uint32_t>(original);
}

// The op is read from the thread's stack, because ops write no events during the warm-up.
void add_created(const CUpti_GraphData& graph) {
  const uint64_t node = id_of(graph.node), now_ns = monotonic_ns();
  if (node == 0) return;
  GpuBatch batch;
  GpuRecord& record = batch.add(GpuRecordKind::kGraphNode, now_ns, now_ns);
  record.node = node;
  record.lane = static_cast<uint32_t>(syscall(SYS_gettid));
  record.device = graph.nodeType == CU_GRAPH_NODE_TYPE_KERNEL;
  if (ThreadState* thread = opprof_thread) {
    record.source = thread->slot;
    if (thread->depth != 0) record.name = thread->top().name;
  }
}

void add_executable(const CUpti_GraphData& graph) {
  uint32_t original = 0, executable = 0;
  // The versions that lack this function also lack the field `graphExec`.
  if (OPPROF_FIND(cuptiGetGraphExecId) == nullptr) return;
  if (OPPROF_CALL(cuptiGetGraphExecId, graph.graphExec, &executable)) return;
  if (OPPROF_CALL(cuptiGetGraphId, graph.graph, &original)) return;
  add_copy(GpuRecordKind::kGraphCopy, uint64_t{executable} << 32, uint64_t{original} << 32);
}

}  // namespace

void watch_graph_nodes(CUpti_SubscriberHandle subscriber) {
  for (const auto id : {CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED, CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED,
                        CUPTI_CBID_RESOURCE_GRAPHEXEC_CREATED}) {
    OPPROF_CALL(cuptiEnableCallback, true, subscriber, CUPTI_CB_DOMAIN_RESOURCE, id);
  }
}

void on_graph_resource(CUpti_CallbackId id, const CUpti_ResourceData& resource) {
  const auto* graph = static_cast<const CUpti_GraphData*>(resource.resourceDescriptor);
  if (graph == nullptr || !is_gpu_ring_open()) return;
  if (id == CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED) {
    add_created(*graph);
  } else if (id == CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED) {
    add_copy(GpuRecordKind::kNodeCopy, id_of(graph->node), id_of(graph->originalNode));
  } else if (id == CUPTI_CBID_RESOURCE_GRAPHEXEC_CREATED) {
    add_executable(*graph);
  }
}

}  // namespace opprof
