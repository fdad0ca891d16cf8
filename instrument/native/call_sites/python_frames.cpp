#include "call_sites/python_frames.h"

namespace opprof {
namespace {

// Reads the line table of Python 3.10: pairs of a length in bytes and a change of line.
int line_in_pairs(std::string_view table, int line, int64_t position) {
  constexpr int8_t kNoLine = -128;
  int64_t end = 0;
  for (size_t at = 0; at + 1 < table.size(); at += 2) {
    const auto change = static_cast<int8_t>(table[at + 1]);
    if (change != kNoLine) line += change;
    end += static_cast<uint8_t>(table[at]);
    if (end > 2 * position) return change == kNoLine ? 0 : line;
  }
  return 0;
}

// Reads a varint: six bits to a byte, lowest first, with the sign in the lowest bit.
int signed_number_at(std::string_view table, size_t at) {
  uint32_t number = 0;
  for (int shift = 0; at < table.size() && shift < 32; ++at, shift += 6) {
    number |= (static_cast<uint32_t>(table[at]) & 63) << shift;
    if ((table[at] & 64) == 0) break;
  }
  const auto size = static_cast<int>(number >> 1);
  return (number & 1) != 0 ? -size : size;
}

// Reads the line table of Python 3.11 and later. Only the first byte of an entry has the top bit
// set, and that byte holds the entry's form and length.
int line_in_locations(std::string_view table, int line, int64_t position) {
  constexpr int kSameLine = 10, kTwoLinesOn = 12, kNoLine = 15;
  int64_t end = 0;
  for (size_t at = 0; at < table.size(); ++at) {
    const auto first = static_cast<uint8_t>(table[at]);
    if (first < 0x80) continue;
    const int form = first >> 3 & 15;
    if (form > kSameLine && form != kNoLine) {
      line += form <= kTwoLinesOn ? form - kSameLine : signed_number_at(table, at + 1);
    }
    end += (first & 7) + 1;
    if (end > position) return form == kNoLine ? 0 : line;
  }
  return 0;
}

}  // namespace

int line_in_table(std::string_view table, int first_line, int64_t position) {
  if (position < 0) return first_line;
  return frame_layout.frame_owner == 0 ? line_in_pairs(table, first_line, position)
                                       : line_in_locations(table, first_line, position);
}

}  // namespace opprof
