#include "memory/live_blocks.h"

#include <pthread.h>

#include "base/hash_index.h"
#include "layout.h"

namespace opprof {
namespace {

// The table is sharded, so that threads that allocate at the same moment seldom wait for each
// other.
constexpr size_t kShardBits = 5;
constexpr size_t kSmallShardBits = 2;
constexpr int kSlotBits = 13;
constexpr size_t kBlocksPerShard = kMaxTensorBlocks >> kShardBits;

struct Block {
  uintptr_t address;
  uint64_t bytes_and_group;

  LiveBlock live() const {
    constexpr GroupTag kGroupMask = (1 << kGroupTagBits) - 1;
    return {bytes_and_group >> kGroupTagBits, static_cast<GroupTag>(bytes_and_group) & kGroupMask};
  }

  explicit operator bool() const { return address != 0; }
};

struct alignas(64) Shard {
  pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  size_t count = 0;
  HashIndex<Block, kBlocksPerShard, kSlotBits> blocks{};
};

Shard shards[1 << kShardBits];
size_t shard_mask = 0;
bool survives_forks = false;

// Blocks are aligned and evenly spaced, so their addresses are mixed twice.
uint64_t hash_block(uintptr_t address) {
  const uint64_t mixed = hash_word(address);
  return hash_word(mixed ^ mixed >> 32);
}

// The top bits of the hash choose the shard, and the next ones the slot.
uint64_t hash_in_shard(uintptr_t address) { return hash_block(address) << kShardBits; }

class LockedShard {
 public:
  explicit LockedShard(uintptr_t address)
      : shard(shards[hash_block(address) >> (64 - kShardBits) & load(shard_mask)]) {
    pthread_mutex_lock(&shard.mutex);
  }
  ~LockedShard() { pthread_mutex_unlock(&shard.mutex); }

  Shard& shard;
};

Block& slot_of(Shard& shard, uintptr_t address) {
  const auto matches = [address](Block block) { return block.address == address; };
  return shard.blocks.find(hash_in_shard(address), matches).slot;
}

void lock_all() {
  for (Shard& shard : shards) pthread_mutex_lock(&shard.mutex);
}

void unlock_all() {
  for (Shard& shard : shards) pthread_mutex_unlock(&shard.mutex);
}

}  // namespace

bool add_live_block(uintptr_t address, LiveBlock live, LiveBlock& replaced) {
  const LockedShard locked(address);
  Block& block = slot_of(locked.shard, address);
  replaced = block.live();
  if (block.address == 0) {
    if (locked.shard.count == kBlocksPerShard) return false;
    ++locked.shard.count;
  }
  block = {address, live.bytes << kGroupTagBits | live.group};
  return true;
}

LiveBlock take_live_block(uintptr_t address) {
  const LockedShard locked(address);
  Block& block = slot_of(locked.shard, address);
  const LiveBlock live = block.live();
  if (live.bytes == 0) return {};
  locked.shard.blocks.remove(block, [](Block other) { return hash_in_shard(other.address); });
  --locked.shard.count;
  return live;
}

void forget_live_blocks(bool use_small_table) {
  if (!survives_forks) survives_forks = pthread_atfork(lock_all, unlock_all, unlock_all) == 0;
  lock_all();
  publish(shard_mask, (size_t{1} << (use_small_table ? kSmallShardBits : kShardBits)) - 1);
  for (Shard& shard : shards) {
    if (shard.count != 0) shard.blocks.clear();
    shard.count = 0;
  }
  unlock_all();
}

}  // namespace opprof
