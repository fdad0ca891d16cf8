#include "core/rings.h"

#include <algorithm>
#include <cstring>

#include "base/atomics.h"
#include "core/segment.h"

namespace opprof {
namespace {

// A block can be taken from its ring once this many others have been filled after it. The number
// leaves out one block for each thread to write to, so a search always finds a block.
constexpr uint64_t kProtectedBlocks = kPoolBlocks - kMaxThreads - kRingBlocks;

// An owner packs the block's number in its thread's events, the thread's entry, and this bit.
constexpr uint64_t kBeingFilled = 1;
constexpr uint64_t kNobody = 0;

struct Block {
  uint64_t owner;
  uint64_t filled_at;  // the value of blocks_filled then
};

Block blocks[kPoolBlocks];
uint64_t blocks_filled = 0;
uint64_t search_position = 0;

uint64_t pack_owner(const Thread& thread, uint64_t number) {
  return number << 16 | static_cast<uint64_t>(&thread - segment->threads) << 1;
}

// The table is in shared memory, so an index from it is not trusted.
size_t block_of(const Thread& thread, uint64_t number) {
  return load(thread.blocks[number % kRingBlocks]) % kPoolBlocks;
}

// Tells readers that this block and all before it are gone. Call it before writing to the block.
void give_up_block(Thread& thread, uint64_t number) {
  const uint64_t first_kept = (number + 1) * kBlockEvents;
  uint64_t before = load(thread.first_kept);
  while (before < first_kept && !replace(thread.first_kept, before, first_kept)) {
    before = load(thread.first_kept);
  }
  __atomic_thread_fence(__ATOMIC_RELEASE);
}

bool is_old(const Block& block) {
  const uint64_t filled_at = load(block.filled_at);
  return load(blocks_filled) - filled_at >= kProtectedBlocks;
}

size_t take_free_or_old_block(uint64_t new_owner) {
  for (;;) {
    const size_t index = __atomic_fetch_add(&search_position, 1, __ATOMIC_RELAXED) % kPoolBlocks;
    Block& block = blocks[index];
    const uint64_t owner = load(block.owner);
    const bool is_available = owner == kNobody || ((owner & kBeingFilled) == 0 && is_old(block));
    if (!is_available || !replace(block.owner, owner, new_owner)) continue;
    if (owner != kNobody) give_up_block(segment->threads[(owner & 0xffff) >> 1], owner >> 16);
    return index;
  }
}

void finish_block(const Thread& thread, uint64_t number) {
  Block& block = blocks[block_of(thread, number)];
  const uint64_t owner = pack_owner(thread, number);
  publish(block.filled_at, __atomic_add_fetch(&blocks_filled, 1, __ATOMIC_RELAXED));
  replace(block.owner, owner | kBeingFilled, owner);
}

}  // namespace

Event* take_block(Thread& thread) {
  const uint64_t number = thread.events_written / kBlockEvents;
  const uint64_t owner = pack_owner(thread, number) | kBeingFilled;
  if (number > 0) finish_block(thread, number - 1);
  size_t index = block_of(thread, number);
  bool reuses_own = false;
  if (number >= kRingBlocks) {
    give_up_block(thread, number - kRingBlocks);
    reuses_own = replace(blocks[index].owner, pack_owner(thread, number - kRingBlocks), owner);
  }
  if (!reuses_own) index = take_free_or_old_block(owner);
  publish(thread.blocks[number % kRingBlocks], index);
  return segment->events[index];
}

uint64_t copy_events(const Thread& thread, uint64_t first, uint64_t end, Event* copy) {
  uint64_t count = 0;
  first = std::max({first, load(thread.first_kept), end - std::min(end, kStepEvents)});
  while (first < end) {
    const uint64_t offset = first % kBlockEvents;
    const uint64_t length = std::min(kBlockEvents - offset, end - first);
    const Event* block = segment->events[block_of(thread, first / kBlockEvents)];
    std::copy_n(block + offset, length, copy + count);
    __atomic_thread_fence(__ATOMIC_ACQUIRE);
    // If the block was taken meanwhile, the copy starts again after it, so that it has no gap.
    count = first >= load(thread.first_kept) ? count + length : 0;
    first += length;
  }
  return count;
}

void forget_blocks() {
  if (search_position != 0) memset(blocks, 0, sizeof blocks);
  blocks_filled = search_position = 0;
}

}  // namespace opprof
