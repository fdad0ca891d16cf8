// Gives backward ops the line and the layer of the forward op that they are the gradient of.
//
// Every node is looked up as its forward op makes it, and never sampled: a cheap op, such as an
// embedding, can have a long backward. Whether the node's own call is sampled is decided later.
#pragma once

#include "core/breakdowns.h"

namespace opprof {

// Identifies a node of an autograd graph. Nodes that are alive together should have keys that are
// close to each other, because the low bits are a place in a table.
using NodeKey = uint64_t;

// Notes that the calling thread is making this node.
void note_new_node(ThreadState& thread, NodeKey key);

// begin_op() calls it for the role kBackwardNode. Until join_node(), the op has the line and the
// layer of the thread's previous node. That is right for a node that adds a gradient to a
// parameter, which has no forward op, and runs straight after the node that has computed the
// gradient.
[[gnu::noinline]] void prepare_node(ThreadState& thread);
void join_node(ThreadState& thread, NodeKey key);

// Returns the innermost backward node that the thread is running, or null.
inline const OpenNode* open_node(const ThreadState& thread) {
  for (uint32_t level = thread.depth; level-- > 0;) {
    if (thread.frames[level].role == OpRole::kBackwardNode) return &thread.backward.nodes[level];
  }
  return nullptr;
}

// Whether the innermost op, which is a node, has called into Python: a hook, a custom function or
// the recomputation of a checkpoint.
[[gnu::noinline]] bool is_node_in_python(ThreadState& thread);

}  // namespace opprof
