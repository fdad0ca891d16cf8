// Gives each of an op's shapes a row, and one row to a family of shapes whose sizes vary.
//
// An adapter describes a call's inputs as text, such as "float32[1,48], float32[48,144]". A family
// has a * in place of each size that varies, and a SizeRange in the segment with their bounds.
#pragma once

#include <string_view>

#include "base/text_buffer.h"
#include "core/threads.h"

namespace opprof {

// Builds the text. Tensors are added in the order of the op's arguments.
class ShapeText {
 public:
  template <typename SizeAt>
  void add_tensor(std::string_view dtype, size_t dimensions, SizeAt size_at) {
    if (!begin_tensor(dtype)) return;
    for (size_t index = 0; index < dimensions; ++index) {
      if (index > 0) text_.add(',');
      text_.add_number(size_at(index));
    }
    text_.add(']');
  }

  void add_tensor_of_unknown_size(std::string_view dtype) {
    if (begin_tensor(dtype)) text_.add("?]");
  }

  void begin_list() { is_in_list_ = true, listed_ = 0; }
  void end_list();

  std::string_view text() const { return text_.text().empty() ? "(no tensors)" : text_.text(); }

 private:
  bool begin_tensor(std::string_view dtype);

  TextBuffer text_;
  bool is_in_list_ = false;
  size_t listed_ = 0;
};

// Sets the innermost op's shape. A framework's op has just begun, and its time starts again.
void set_shape(ThreadState& thread, const ShapeText& shape);

void forget_size_ranges();

}  // namespace opprof
