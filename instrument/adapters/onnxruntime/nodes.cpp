#include "adapters/onnxruntime/nodes.h"

#include <initializer_list>
#include <optional>

#include "base/atomics.h"
#include "base/memory_access.h"

namespace opprof::onnxruntime {
namespace {

constexpr uintptr_t kWord = sizeof(uintptr_t);
constexpr uintptr_t kOldStringHeader = 3 * kWord;  // precedes the text, and begins with the length

uintptr_t word_or_0(uintptr_t address) { return read_at<uintptr_t, CheckedMemory>(address); }

std::optional<std::string_view> checked_string(uintptr_t address, bool is_old_kind) {
  const uintptr_t text = word_or_0(address);
  const uintptr_t length = word_or_0(is_old_kind ? text - kOldStringHeader : address + kWord);
  if (length > UINT32_MAX || !CheckedMemory::is_readable(text, length + 1)) return {};
  if (read_at<char>(text + length) != 0) return {};
  return std::string_view{reinterpret_cast<const char*>(text), length};
}

bool has_vtable(const Layout& layout, uintptr_t object) {
  const uintptr_t vtable = word_or_0(object);
  return layout.vtables_start <= vtable && vtable < layout.vtables_end;
}

}  // namespace

// The kernel's definition begins with the operator type too, so the two strings must be equal.
bool fits(Layout& layout, uintptr_t kernel, uintptr_t context) {
  if (!CheckedMemory::works()) return false;
  if (!has_vtable(layout, kernel) || !has_vtable(layout, context)) return false;
  const uintptr_t info = word_or_0(kernel + layout.info_in_kernel);
  const uintptr_t node = word_or_0(info + layout.node_in_info);
  const uintptr_t definition = word_or_0(info + layout.definition_in_info);
  if (word_or_0(node) > UINT32_MAX) return false;  // the node's index
  for (const bool is_old_kind : {false, true}) {
    const uintptr_t type_in_node = layout.name_in_node + (is_old_kind ? kWord : 4 * kWord);
    const auto type = checked_string(node + type_in_node, is_old_kind);
    if (type && !type->empty() && type == checked_string(definition, is_old_kind) &&
        checked_string(node + layout.name_in_node, is_old_kind)) {
      publish(layout.type_in_node, type_in_node);
      return true;
    }
  }
  return false;
}

}  // namespace opprof::onnxruntime
