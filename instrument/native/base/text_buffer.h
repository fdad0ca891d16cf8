// Builds a short text on the stack, and drops what does not fit.
#pragma once

#include <algorithm>
#include <cstring>
#include <string_view>

#include "layout.h"

namespace opprof {

class TextBuffer {
 public:
  void add(char character) {
    if (size_ < sizeof chars_) chars_[size_++] = character;
  }

  void add(std::string_view text) {
    const size_t size = std::min(text.size(), sizeof chars_ - size_);
    memcpy(chars_ + size_, text.data(), size);
    size_ += size;
  }

  void add_number(uint64_t number) {
    char digits[20];
    size_t count = 0;
    do {
      digits[count++] = static_cast<char>('0' + number % 10);
    } while ((number /= 10) != 0);
    while (count > 0) add(digits[--count]);
  }

  std::string_view text() const { return {chars_, size_}; }

 private:
  size_t size_ = 0;
  char chars_[kMaxNameBytes];
};

}  // namespace opprof
