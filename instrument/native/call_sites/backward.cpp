#include "call_sites/backward.h"

#include "call_sites/sites.h"
#include "core/op_counters.h"
#include "core/overhead_timer.h"

namespace opprof {
namespace {

// The newest nodes of all threads. A word holds a fingerprint of the key, a line and a layer. Any
// thread may write one, because backward can run on another thread than forward did.
constexpr size_t kNodes = 1 << 17;
uint64_t origins[kNodes];

// Once the table has been overwritten with no backward, the program is not training.
uint64_t nodes_since_backward = 0;

uint64_t fingerprint_of(NodeKey key) { return hash_word(hash_word(key) ^ breakdown_epoch()) >> 32; }

void count_node(OpCounter counter) {
  start_op_counter(counter);
  add_to_op_counter(counter, 1);
}

void store(NodeKey key, Origin origin) {
  publish(origins[key % kNodes],
          fingerprint_of(key) << 32 | uint64_t{origin.site} << 16 | origin.layer);
}

Origin origin_of(NodeKey key) {
  const uint64_t word = load(origins[key % kNodes]);
  if (word >> 32 != fingerprint_of(key)) return {};
  return {static_cast<BreakdownId>(word >> 16), static_cast<BreakdownId>(word)};
}

Origin origin_of_running_op(ThreadState& thread) {
  // An op such as linear makes several nodes.
  const bool is_in_operator = thread.depth > 0 && thread.top().role == OpRole::kOperator;
  if (is_in_operator && thread.top().start_ns == thread.backward.newest_origin_ns) {
    return thread.backward.newest_origin;
  }
  OpFrame located{};
  locate_op(thread, located);
  thread.backward.newest_origin_ns = is_in_operator ? thread.top().start_ns : 0;
  return thread.backward.newest_origin = {breakdown_of(located, Breakdown::kSite),
                                          breakdown_of(located, Breakdown::kModule)};
}

}  // namespace

void note_new_node(ThreadState& thread, NodeKey key) {
  count_node(OpCounter::kNodesMade);
  const uint64_t count = load(nodes_since_backward);
  if (count >= kNodes) return store(key, {});  // a key can be used again
  const OverheadTimer timer(thread);
  publish(nodes_since_backward, count + 1);
  store(key, origin_of_running_op(thread));
}

void prepare_node(ThreadState& thread) {
  if (load(nodes_since_backward) != 0) publish(nodes_since_backward, 0);
  const bool is_current = thread.backward.previous_node_epoch == breakdown_epoch();
  thread.backward.nodes[thread.depth] = {innermost_code(thread),
                                         is_current ? thread.backward.previous_node : Origin{},
                                         static_cast<uint16_t>(thread.open_layers), false};
}

void join_node(ThreadState& thread, NodeKey key) {
  count_node(OpCounter::kNodesRun);
  thread.backward.nodes[thread.depth - 1].origin = thread.backward.previous_node = origin_of(key);
  thread.backward.previous_node_epoch = breakdown_epoch();
}

bool is_node_in_python(ThreadState& thread) {
  return innermost_code(thread) != thread.backward.nodes[thread.depth - 1].python_code;
}

}  // namespace opprof
