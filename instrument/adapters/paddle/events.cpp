// Records Paddle's ops and phases from the phi::RecordEvent objects that it brackets them with.
// Paddle creates these whether or not its profiler is on. Only their addresses and arguments are
// used.

#include <cstring>

#include "call_sites/backward.h"
#include "core/overhead_timer.h"
#include "core/recording.h"
#include "core/scopes.h"
#include "hooks/got.h"
#include "module_parts.h"

namespace opprof::paddle {
namespace {

using std::string_view;

constexpr int kOperatorEvent = 0;
constexpr int kInnerEvent = 8;
constexpr uint32_t kOrdinaryLevel = 1;  // higher levels are the executor's own housekeeping

// Mirrors libstdc++'s std::string, which the functions' mangled names show to be in use. It is only
// read.
struct String {
  const char* data;
  size_t size;
  char storage[16];
};

// Addresses in Paddle's libraries, in the order in which adapters/paddle/__init__.py passes them.
struct Functions {
  uintptr_t begin_with_text;
  uintptr_t begin_with_string;
  uintptr_t end;
  uintptr_t is_enabled;
  uintptr_t modern_name;  // called, but not hooked
};

Functions library;

struct {
  uintptr_t construct, check, copy_graph, clear_copies;
} nodes;

// paddle.grad() runs copies of the nodes, which are made where no hook can see it. A copy may have
// the address of an earlier node, and must not get that one's line and layer.
[[gnu::tls_model("initial-exec")]] __thread bool runs_copies = false;
constexpr NodeKey kUnknownNode = 0;

bool remove_prefix(string_view& text, string_view prefix) {
  if (text.size() < prefix.size() || memcmp(text.data(), prefix.data(), prefix.size()) != 0) {
    return false;
  }
  text.remove_prefix(prefix.size());
  return true;
}

bool ends_with(string_view text, string_view suffix) {
  return text.size() >= suffix.size() &&
         memcmp(text.data() + text.size() - suffix.size(), suffix.data(), suffix.size()) == 0;
}

bool remove_suffix(string_view& text, string_view suffix) {
  if (!ends_with(text, suffix)) return false;
  text.remove_suffix(suffix.size());
  return true;
}

NameId intern(string_view name) { return intern_name(name, Framework::kPaddle, Span::kOp); }

// Translates a name of the legacy IR to the present one: "sum" is add_n, and "reduce_sum" is sum.
string_view modern_name(string_view legacy) {
  const String argument{legacy.data(), legacy.size(), {}};
  const String* modern = call<const String*>(library.modern_name, &argument);
  const string_view translated{modern->data, modern->size};
  return translated == "deprecated" ? legacy : translated;
}

// "Conv2dTransposeGradNode" is what a static graph calls conv2d_transpose_grad.
NameId backward_node_name(string_view node) {
  constexpr string_view kSuffix = "_grad";
  char name[128];
  if (2 * node.size() > sizeof name) return intern(node);
  if (remove_suffix(node, "GradNodeCompat")) {
    node = modern_name(node);
  } else if (!remove_suffix(node, "GradNode") && !remove_suffix(node, "GradNodeFinal")) {
    return intern(node);
  }
  size_t length = 0;
  for (const char character : node) {
    if (length + 2 + kSuffix.size() > sizeof name) break;
    const bool is_capital = character >= 'A' && character <= 'Z';
    if (is_capital && length > 0 && name[length - 1] != '_') name[length++] = '_';
    name[length++] = is_capital ? static_cast<char>(character - 'A' + 'a') : character;
  }
  memcpy(name + length, kSuffix.data(), kSuffix.size());
  return intern({name, length + kSuffix.size()});
}

// Returns the name of the range for an event that runs a subgraph, or an empty name. Such events
// mostly wait for the executor's threads to run their ops, and as ops they would count that time
// twice.
string_view subgraph_name(string_view event) {
  if (event == "Global_Dy2StGradNode" || event == "Global_GradNodeRunProgram") {
    return "run_program_grad";
  }
  remove_suffix(event, "_instruction");
  if (event == "conditional_block") return "if";
  const bool runs_ops =
      event == "while" || event == "if" || event == "pylayer" || event == "run_program";
  return runs_ops ? event : string_view{};
}

// In a dynamic graph a legacy op has two nested events. The outer one is named "NAME dygraph", or
// is a backward node.
bool repeats_open_op(ThreadState& thread, string_view name) {
  if (thread.depth == 0 || thread.top().role == OpRole::kMark) return false;
  const string_view open = text_of(thread.top().name);
  return open == name || open == modern_name(name);
}

void open_node_scope(ThreadState& thread, OpKey key, string_view name) {
  const uint32_t depth = thread.depth;
  open_op_scope(thread, key, backward_node_name(name), OpRole::kBackwardNode);
  // The node of a parameter is made with the parameter, not by a forward op.
  if (thread.depth > depth && name != "GradNodeAccumulation")
    join_node(thread, thread.backward.next_node);
}

// Handles the rarer kinds of event: subgraphs, backward nodes and ops with legacy names.
[[gnu::cold, gnu::noinline]] void open_unusual_op(ThreadState& thread, OpKey key,
                                                  string_view name) {
  if (const string_view subgraph = subgraph_name(name); !subgraph.empty()) {
    open_range_scope(thread, key, subgraph);
  } else if (remove_prefix(name, "Global_")) {
    open_node_scope(thread, key, name);
  } else if (repeats_open_op(thread, name)) {
    thread.top().name = intern(modern_name(name));
  } else if (!thread.inside_operator && !name.empty()) {
    const bool is_legacy = !ends_with(name, "_instruction");
    open_op_scope(thread, key, intern(is_legacy ? modern_name(name) : name), OpRole::kOperator);
  }
}

// For the overhead estimate, a hook's time is multiplied by these. That accounts for Paddle's own
// work on each event, and for telling events apart. They are fitted to scripts/bench.
constexpr uint32_t kStaticWeight = 4, kDynamicWeight = 10;

NameId timed_intern(ThreadState& thread, string_view name, uint32_t weight) {
  const OverheadTimer timer(thread, weight);
  return intern(name);
}

void open_op(ThreadState& thread, OpKey key, string_view name) {
  bool is_dynamic = false;
  if (remove_prefix(name, "pd_op.") || (is_dynamic = remove_suffix(name, " dygraph")) ||
      remove_prefix(name, "onednn_op.")) {
    if (rarely(thread.inside_operator)) return;
    const NameId id = timed_intern(thread, name, is_dynamic ? kDynamicWeight : kStaticWeight);
    open_op_scope(thread, key, id, OpRole::kOperator);
  } else {
    open_unusual_op(thread, key, name);
  }
}

// Plain names count only with Paddle's own type, since a user may call an event "compute" too.
void open_phase(ThreadState& thread, OpKey key, string_view name, int type) {
  const bool is_inner = type == kInnerEvent;
  if (ends_with(name, " kernel launch") || (is_inner && ends_with(name, "compute"))) {
    open_phase_scope(thread, key, Phase::kCompute);
  } else if (ends_with(name, "::infermeta") ||
             (is_inner && (ends_with(name, " infer_meta") || name == "infer_shape"))) {
    open_phase_scope(thread, key, Phase::kInfershape);
  }
}

[[gnu::noinline, gnu::flatten]] void open_event(OpKey key, string_view name, int type) {
  if (type != kOperatorEvent) {
    if (!rarely(opprof_thread == nullptr)) open_phase(*opprof_thread, key, name, type);
  } else if (ThreadState* thread = rarely(!is_recording()) ? nullptr : this_thread()) {
    open_op(*thread, key, name);
  }
}

[[gnu::noinline]] void begin_ordinary(OpKey event, const char* name, int type, uint32_t level,
                                      int role) {
  call<void>(library.begin_with_text, event, name, type, level, role);
  if (!rarely(name == nullptr)) open_event(event, name, type);
}

// Most events are of no interest. They go straight on, without even a stack frame.
void begin_with_text(OpKey event, const char* name, int type, uint32_t level, int role) {
  if (rarely(level <= kOrdinaryLevel)) return begin_ordinary(event, name, type, level, role);
  call<void>(library.begin_with_text, event, name, type, level, role);
}

void begin_with_string(OpKey event, const String* name, int type, uint32_t level, int role) {
  call<void>(library.begin_with_string, event, name, type, level, role);
  if (!rarely(level > kOrdinaryLevel)) open_event(event, {name->data, name->size}, type);
}

[[gnu::noinline, gnu::flatten]] void end_ours(ThreadState& thread, OpKey event) {
  close_scope(thread, event);
  call<void>(library.end, event);
}

void end(OpKey event) {
  ThreadState* thread = opprof_thread;
  if (rarely(thread != nullptr && may_be_open(*thread, event))) return end_ours(*thread, event);
  call<void>(library.end, event);
}

// A dynamic graph brackets its phases only if this returns true.
bool is_enabled() { return is_recording() || call<bool>(library.is_enabled); }

// A node is known by its address. Each takes hundreds of bytes.
NodeKey key_of_node(uintptr_t node) { return node >> 6; }

void construct_node(uintptr_t node, size_t inputs, size_t outputs) {
  call<void>(nodes.construct, node, inputs, outputs);
  if (ThreadState* thread = is_recording() ? opprof_thread : nullptr) {
    note_new_node(*thread, key_of_node(node));
  }
}

void copy_graph(uintptr_t general_grad, uintptr_t first_nodes) {
  runs_copies = true;
  call<void>(nodes.copy_graph, general_grad, first_nodes);
}

void clear_copies(uintptr_t general_grad) {
  runs_copies = false;
  call<void>(nodes.clear_copies, general_grad);
}

// The engine checks each node just before it begins that node's event.
void check_node(uintptr_t node) {
  if (opprof_thread != nullptr)
    opprof_thread->backward.next_node = runs_copies ? kUnknownNode : key_of_node(node);
  call<void>(nodes.check, node);
}

PyObject* py_node_hooks(PyObject*, PyObject* arguments) {
  if (!PyArg_ParseTuple(arguments, "kkkk", &nodes.construct, &nodes.check, &nodes.copy_graph,
                        &nodes.clear_copies)) {
    return nullptr;
  }
  return Py_BuildValue("NNNN", address_as_int(construct_node), address_as_int(check_node),
                       address_as_int(copy_graph), address_as_int(clear_copies));
}

PyObject* py_hooks(PyObject*, PyObject* arguments) {
  if (!PyArg_ParseTuple(arguments, "kkkkk", &library.begin_with_text, &library.begin_with_string,
                        &library.end, &library.is_enabled, &library.modern_name)) {
    return nullptr;
  }
  return Py_BuildValue("NNNN", address_as_int(begin_with_text), address_as_int(begin_with_string),
                       address_as_int(end), address_as_int(is_enabled));
}

PyMethodDef functions[] = {
    {"hooks", py_hooks, METH_VARARGS, nullptr},
    {"node_hooks", py_node_hooks, METH_VARARGS, nullptr},
    {},
};

const NativePart part("paddle", functions);

}  // namespace
}  // namespace opprof::paddle
