// Counts the bytes that each op allocates and frees, and follows the bytes in use.
// An adapter hooks its framework's allocator, and reports to these functions from any thread.
//
// A leak check is a short spell of this that a viewer asks for when memory grows. It fills only the
// table of tensor_groups.h, and ends by itself.
#pragma once

#include <cstdint>
#include <string_view>

#include "layout.h"

namespace opprof {

// The bytes that one framework's tensors take on each device. An adapter defines one static object.
struct TensorLevels {
  TensorLevels(const char* module_name, std::string_view whole, std::string_view partial);

  const char* module;
  std::string_view whole_name;
  std::string_view partial_name;
  TensorLevels* next;
  bool is_partial = false;               // the module was imported before the recording began
  uint64_t bytes[kMaxDevices + 1] = {};  // the last is the CPU's
};

// Blocks are followed through the warm-up and through a fork as well, when nothing is counted.
inline bool follows_tensors = false;

// Bytes are counted for ops only if that began with the recording, so that they match the calls.
inline bool counts_tensor_bytes = false;

// Counts the allocation, and raises the device's level. `levels` is null for an allocator that
// reports its own level.
void tensor_allocated(TensorLevels* levels, uint16_t device, uintptr_t address, uint64_t bytes);

// Lowers the device's level. Returns the block's size, or 0 if its allocation was not seen.
uint64_t tensor_freed(TensorLevels* levels, uint16_t device, uintptr_t address);

// Adds an allocation, or a free if `change` is negative, to the running op.
void count_tensor_bytes(int64_t change);

void record_tensor_level(std::string_view name, uint16_t device, uint64_t bytes);

// Returns true once when a viewer has asked for a leak check, and once when the check is over. The
// agent must then put its hooks in, or take them out.
bool leak_check_needs_agent(uint64_t now_ns);

}  // namespace opprof
