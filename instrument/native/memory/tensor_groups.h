// Sums the live tensor bytes for each line, layer and device, in the segment, so that they can be
// read after the process has been killed. Any thread may call these functions.
//
// Each group also has its bytes at the device's peak, and its floor in each period of time. Floors
// that rise are a leak. When the periods are used up, they are merged in pairs.
#pragma once

#include <cstdint>

namespace opprof {

// A group's index, and which filling of the table it belongs to.
using GroupTag = uint32_t;
constexpr int kGroupTagBits = 20;

// Empties the table for a new recording.
void start_tensor_groups(bool is_leak_check, bool is_partial);

// Moves the table to a forked child's segment. The bytes that the child inherits have no line.
void inherit_tensor_groups();

// Leaves the table as it is from now on.
void freeze_tensor_groups();

// Returns the group for the calling thread's line and layer.
GroupTag current_tensor_group(uint16_t device);

void add_to_tensor_group(GroupTag group, uint64_t bytes, uint64_t now_ns);
void take_from_tensor_group(GroupTag group, uint16_t device, uint64_t bytes);

}  // namespace opprof
