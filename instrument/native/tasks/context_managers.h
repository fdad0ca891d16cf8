// Tells a generator that is used as a context manager from any other, by the frame that it yields
// to. This runs no Python, in which an exception that another thread injects would be lost.
#pragma once

struct _object;

namespace opprof {

// Learns this version's opcode for `yield from`, from a frame that is running one.
bool learn_delegation_opcode(_object* frame);

// Call it at a yield. `is_frame_left` is false while the generator's frame is still the innermost.
bool yields_to_with_block(bool is_frame_left);

}  // namespace opprof
