#include "adapters/onnxruntime/labels.h"

#include <algorithm>
#include <charconv>

namespace opprof::onnxruntime {
namespace {

constexpr size_t kGroupBits = 12;
constexpr uint32_t kBeingWritten = UINT32_MAX;

// An entry of another epoch is free. No entry is evicted, so one cannot change while its kernel
// runs. A kernel that finds no room is looked up by its text each time.
struct Entry {
  uint32_t epoch;
  Labels labels;
  uintptr_t kernel;
};

struct alignas(64) Group {
  Entry entries[4];
};

Group groups[1 << kGroupBits];

Group& group_of(uintptr_t kernel) { return groups[hash_word(kernel) >> (64 - kGroupBits)]; }

// Names a node as ONNX Runtime's own profiler does: "Relu_7". A node's first word is its index.
BreakdownId name_by_index(uintptr_t node, std::string_view type) {
  constexpr size_t kMaxTypeLength = 100;
  char name[kMaxTypeLength + 24];
  char* end = std::copy_n(type.data(), std::min(type.size(), kMaxTypeLength), name);
  *end++ = '_';
  end = std::to_chars(end, std::end(name), word_at(node)).ptr;
  return intern_breakdown(Breakdown::kModule, {name, static_cast<size_t>(end - name)});
}

[[gnu::noinline]] Labels look_up(const Layout& layout, uintptr_t kernel, uint32_t epoch) {
  const uintptr_t node = node_of(layout, kernel);
  const std::string_view type = string_at(node + layout.type_in_node);
  const std::string_view name = string_at(node + layout.name_in_node);
  const Labels labels{
      intern_name(type, Framework::kOnnxruntime, Span::kOp),
      name.empty() ? name_by_index(node, type) : intern_breakdown(Breakdown::kModule, name)};
  for (Entry& entry : group_of(kernel).entries) {
    const uint32_t held = load(entry.epoch);
    if (held >= epoch || !replace(entry.epoch, held, kBeingWritten)) continue;
    entry.labels = labels;
    publish(entry.kernel, kernel);
    publish(entry.epoch, epoch);
    break;
  }
  return labels;
}

}  // namespace

Labels labels_of(const Layout& layout, uintptr_t kernel) {
  const uint32_t epoch = breakdown_epoch();
  for (const Entry& entry : group_of(kernel).entries) {
    if (load(entry.epoch) == epoch && load(entry.kernel) == kernel) return entry.labels;
  }
  return look_up(layout, kernel, epoch);
}

// Threads that first ran the kernel at the same time may each have made an entry.
void forget_labels(uintptr_t kernel) {
  for (Entry& entry : group_of(kernel).entries) {
    const uint32_t epoch = load(entry.epoch);
    if (epoch != kBeingWritten && replace(entry.kernel, kernel, uintptr_t{0})) {
      replace(entry.epoch, epoch, 0u);
    }
  }
}

}  // namespace opprof::onnxruntime
