// Reads the calling thread's own Python frames. They cannot change while the thread is in native
// code, so no GIL is needed. The layouts are private to CPython: instrument/features/call_sites.py
// lists and tests them.
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <string_view>

#include "base/memory_access.h"

namespace opprof {

// Byte offsets, in the order of features/call_sites.py's _LAYOUTS.
struct FrameLayout {
  int32_t state_cframe;  // 0 where the thread state points at the frame itself
  int32_t current_frame;
  int32_t frame_previous;
  int32_t frame_code;
  int32_t frame_position;
  int32_t frame_owner;  // 0 in 3.10, whose positions and line tables are of another kind too
  int32_t frame_locals;
  int32_t code_instructions;
  int32_t code_filename;
  int32_t code_first_line;
  int32_t code_line_table;
  int32_t ascii_data;
  int32_t non_ascii_data;
};

inline FrameLayout frame_layout{};

// The contents of a str.
struct StringData {
  std::string_view bytes;
  size_t width;  // of each character, in bytes
};

// Positions count code units. Returns 0 for an instruction that belongs to no line.
int line_in_table(std::string_view table, int first_line, int64_t position);

template <typename Memory>
class PythonFrame {
 public:
  static PythonFrame innermost() {
    auto holder = reinterpret_cast<uintptr_t>(PyGILState_GetThisThreadState());
    if (holder != 0 && frame_layout.state_cframe != 0) {
      holder = field<uintptr_t>(holder, frame_layout.state_cframe);
    }
    return PythonFrame(holder != 0 ? field<uintptr_t>(holder, frame_layout.current_frame) : 0);
  }

  bool exists() const { return address_ != 0; }

  PythonFrame caller() const {
    return PythonFrame(field<uintptr_t>(address_, frame_layout.frame_previous));
  }

  uintptr_t code() const { return reference_at(frame_layout.frame_code); }
  uintptr_t first_argument() const { return reference_at(frame_layout.frame_locals); }
  int first_line() const { return field<int>(code(), frame_layout.code_first_line); }
  int line() const { return line_in_table(line_table(), first_line(), position()); }

  int64_t position() const {
    if (frame_layout.frame_owner == 0) return field<int>(address_, frame_layout.frame_position);
    const auto instruction = field<uintptr_t>(address_, frame_layout.frame_position);
    return (static_cast<int64_t>(instruction - code()) - frame_layout.code_instructions) / 2;
  }

  std::string_view line_table() const {
    const auto table = field<uintptr_t>(code(), frame_layout.code_line_table);
    return view(table + kBytesContent, field<size_t>(table, kLength));
  }

  StringData filename() const {
    const auto text = field<uintptr_t>(code(), frame_layout.code_filename);
    const auto state = field<uint8_t>(text, kStrState);
    const size_t width = state >> 2 & 7;
    const bool is_compact = (state & 0x20) != 0, is_ascii = (state & 0x40) != 0;
    const int32_t offset = is_ascii ? frame_layout.ascii_data : frame_layout.non_ascii_data;
    const uintptr_t chars = is_compact ? text + static_cast<uintptr_t>(offset)
                                       : field<uintptr_t>(text, frame_layout.non_ascii_data);
    return {view(chars, field<size_t>(text, kLength) * width), width};
  }

 private:
  static constexpr int32_t kLength = 16, kBytesContent = 32, kStrState = 32;
  static constexpr uint8_t kOwnedByInterpreter = 3;
  static constexpr uintptr_t kReferenceTags = 3;

  // Steps over the frame that marks where C has called into the interpreter.
  explicit PythonFrame(uintptr_t address) : address_(address) {
    const int32_t owner = frame_layout.frame_owner;
    for (int left = 16; address_ != 0 && owner != 0 && left > 0; --left) {
      if (field<uint8_t>(address_, owner) < kOwnedByInterpreter) return;
      address_ = field<uintptr_t>(address_, frame_layout.frame_previous);
    }
    if (owner != 0) address_ = 0;
  }

  template <typename Value>
  static Value field(uintptr_t object, int32_t offset) {
    return read_at<Value, Memory>(object + static_cast<uintptr_t>(offset));
  }

  static std::string_view view(uintptr_t start, size_t size) {
    if (!Memory::is_readable(start, size)) return {};
    return {reinterpret_cast<const char*>(start), size};
  }

  uintptr_t reference_at(int32_t offset) const {
    return field<uintptr_t>(address_, offset) & ~kReferenceTags;
  }

  uintptr_t address_;
};

// No walk of the stack goes further than this.
constexpr int kMaxPythonFrames = 4096;

}  // namespace opprof
