#include "memory/live_blocks.h"

#include <pthread.h>

#include "base/hash_index.h"
#include "layout.h"

namespace opprof {
namespace {

// The table is sharded, so that threads that allocate at the same moment seldom wait for each
// other.
constexpr size_t kShardBits = 5;
constexpr int kSlotBits = 13;
constexpr size_t kBlocksPerShard = kMaxTensorBlocks >> kShardBits;

struct Block {
  uintptr_t address;
  uint64_t bytes;

  explicit operator bool() const { return address != 0; }
};

struct alignas(64) Shard {
  pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  size_t count = 0;
  HashIndex<Block, kBlocksPerShard, kSlotBits> blocks{};
};

Shard shards[1 << kShardBits];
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
      : shard(shards[hash_block(address) >> (64 - kShardBits)]) {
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

bool add_live_block(uintptr_t address, uint64_t bytes, uint64_t& replaced_bytes) {
  const LockedShard locked(address);
  Block& block = slot_of(locked.shard, address);
  replaced_bytes = block.bytes;
  if (block.address == 0) {
    if (locked.shard.count == kBlocksPerShard) return false;
    ++locked.shard.count;
  }
  block = {address, bytes};
  return true;
}

uint64_t take_live_block(uintptr_t address) {
  const LockedShard locked(address);
  Block& block = slot_of(locked.shard, address);
  const uint64_t bytes = block.bytes;
  if (bytes == 0) return 0;
  locked.shard.blocks.remove(block, [](Block other) { return hash_in_shard(other.address); });
  --locked.shard.count;
  return bytes;
}

void forget_live_blocks() {
  if (!survives_forks) survives_forks = pthread_atfork(lock_all, unlock_all, unlock_all) == 0;
  lock_all();
  for (Shard& shard : shards) {
    if (shard.count != 0) shard.blocks.clear();
    shard.count = 0;
  }
  unlock_all();
}

}  // namespace opprof
