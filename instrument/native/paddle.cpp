#include "paddle.h"

#include <cstring>

#include "recording.h"
#include "scopes.h"
#include "slots.h"

namespace opprof::paddle {
namespace {

using std::string_view;

constexpr int kOperatorEvent = 0;
constexpr uint32_t kOrdinaryLevel = 1;  // higher levels are the executor's own housekeeping

// The start of libstdc++'s std::string, which the functions' mangled names vouch for.
struct String {
  const char* data;
  size_t size;
};

Functions library;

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

// "Conv2dTransposeGradNode" is what a static graph calls conv2d_transpose_grad.
NameId backward_node_name(string_view node) {
  char name[128];
  remove_suffix(node, "Final");
  if (!ends_with(node, "GradNode") || 2 * node.size() > sizeof name) return intern(node);
  remove_suffix(node, "Node");
  size_t length = 0;
  for (const char letter : node) {
    const bool is_capital = letter >= 'A' && letter <= 'Z';
    if (is_capital && length > 0 && name[length - 1] != '_') name[length++] = '_';
    name[length++] = is_capital ? static_cast<char>(letter - 'A' + 'a') : letter;
  }
  return intern({name, length});
}

// The legacy IR has names of its own: its "sum" is add_n, and its "reduce_sum" is sum.
NameId legacy_name(string_view name, const String* as_string) {
  if (as_string != nullptr) {
    const String* modern = call<const String*>(library.modern_name, as_string);
    const string_view translated{modern->data, modern->size};
    if (translated != "deprecated") name = translated;
  }
  return intern(name);
}

bool runs_other_ops(string_view name) {
  return ends_with(name, "_instruction") || name == "while" || name == "conditional_block" ||
         name == "run_program" || name == "pylayer";
}

// A legacy op in a dynamic graph has two events: "hash dygraph", and "hash" within it.
bool repeats_open_op(ThreadState& thread, string_view name) {
  return thread.depth > 0 && thread.top().role == OpRole::kOperator &&
         text_of(thread.top().name) == name;
}

[[gnu::cold, gnu::noinline]] void open_unusual_op(ThreadState& thread, OpKey key, string_view name,
                                                  const String* as_string) {
  if (remove_prefix(name, "Global_")) {
    open_op_scope(thread, key, backward_node_name(name), OpRole::kContainer);
  } else if (repeats_open_op(thread, name)) {
    thread.top().name = legacy_name(name, as_string);
  } else if (!thread.inside_operator && !name.empty()) {
    const bool is_container = runs_other_ops(name);
    open_op_scope(thread, key, is_container ? intern(name) : legacy_name(name, as_string),
                  is_container ? OpRole::kContainer : OpRole::kOperator);
  }
}

void open_op(ThreadState& thread, OpKey key, string_view name, const String* as_string) {
  if (remove_prefix(name, "pd_op.") || remove_suffix(name, " dygraph") ||
      remove_prefix(name, "onednn_op.")) {
    if (!rarely(thread.inside_operator))
      open_op_scope(thread, key, intern(name), OpRole::kOperator);
  } else {
    open_unusual_op(thread, key, name, as_string);
  }
}

void open_phase(ThreadState& thread, OpKey key, string_view name) {
  if (ends_with(name, " kernel launch") || name == "compute" || ends_with(name, " compute")) {
    open_phase_scope(thread, key, Phase::kCompute);
  } else if (ends_with(name, "::infermeta") || ends_with(name, " infer_meta") ||
             name == "infer_shape") {
    open_phase_scope(thread, key, Phase::kInfershape);
  }
}

[[gnu::noinline, gnu::flatten]] void open_event(OpKey key, string_view name,
                                                const String* as_string, int type) {
  if (type != kOperatorEvent) {
    if (!rarely(opprof_thread == nullptr)) open_phase(*opprof_thread, key, name);
  } else if (ThreadState* thread = rarely(!is_recording()) ? nullptr : this_thread()) {
    close_scopes_of_earlier_epochs(*thread);
    open_op(*thread, key, name, as_string);
  }
}

[[gnu::noinline]] void begin_ordinary(OpKey event, const char* name, int type, uint32_t level,
                                      int role) {
  call<void>(library.begin_with_text, event, name, type, level, role);
  if (!rarely(name == nullptr)) open_event(event, name, nullptr, type);
}

// Most events are of no interest. They go straight on, without even a stack frame.
void begin_with_text(OpKey event, const char* name, int type, uint32_t level, int role) {
  if (rarely(level <= kOrdinaryLevel)) return begin_ordinary(event, name, type, level, role);
  call<void>(library.begin_with_text, event, name, type, level, role);
}

void begin_with_string(OpKey event, const String* name, int type, uint32_t level, int role) {
  call<void>(library.begin_with_string, event, name, type, level, role);
  if (!rarely(level > kOrdinaryLevel)) open_event(event, {name->data, name->size}, name, type);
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

// A dynamic graph brackets its phases only if this says yes.
bool is_enabled() { return is_recording() || call<bool>(library.is_enabled); }

}  // namespace

Functions stand_ins(const Functions& originals) {
  library = originals;
  return {reinterpret_cast<uintptr_t>(begin_with_text),
          reinterpret_cast<uintptr_t>(begin_with_string), reinterpret_cast<uintptr_t>(end),
          reinterpret_cast<uintptr_t>(is_enabled), 0};
}

}  // namespace opprof::paddle
