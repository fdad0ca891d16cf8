#include "memory/live_blocks.h"

#include <pthread.h>

#include <algorithm>

#include "layout.h"

namespace opprof {
namespace {

// Threads that allocate at the same moment seldom meet in one shard.
constexpr size_t kShardBits = 5;
constexpr size_t kPlaceBits = 13;
constexpr size_t kPlaces = 1 << kPlaceBits;
constexpr size_t kBlocksPerShard = kMaxTensorBlocks >> kShardBits;
static_assert(kBlocksPerShard < kPlaces);  // so that every probe ends

struct Block {
  uintptr_t address;  // 0 when the place is empty
  uint64_t bytes;
};

struct alignas(64) Shard {
  pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  size_t count = 0;
  Block places[kPlaces] = {};
};

Shard shards[1 << kShardBits];
bool survives_forks = false;

uint64_t hash_of(uintptr_t address) {
  const uint64_t mixed = address * 0x9e3779b97f4a7c15;
  return (mixed ^ mixed >> 32) * 0x9e3779b97f4a7c15;
}

size_t home_of(uintptr_t address) {
  return (hash_of(address) >> (64 - kShardBits - kPlaceBits)) % kPlaces;
}

class LockedShard {
 public:
  explicit LockedShard(uintptr_t address) : shard(shards[hash_of(address) >> (64 - kShardBits)]) {
    pthread_mutex_lock(&shard.mutex);
  }
  ~LockedShard() { pthread_mutex_unlock(&shard.mutex); }

  Shard& shard;
};

// The place that holds the block, or the empty one where it belongs.
size_t find(const Shard& shard, uintptr_t address) {
  size_t place = home_of(address);
  while (shard.places[place].address != 0 && shard.places[place].address != address) {
    place = (place + 1) % kPlaces;
  }
  return place;
}

// Later blocks move up into the gap. Markers of removal would fill the table in a long run.
void remove(Shard& shard, size_t gap) {
  for (size_t next = (gap + 1) % kPlaces; shard.places[next].address != 0;
       next = (next + 1) % kPlaces) {
    const size_t from_home = (next - home_of(shard.places[next].address)) % kPlaces;
    if (from_home >= (next - gap) % kPlaces) {
      shard.places[gap] = shard.places[next];
      gap = next;
    }
  }
  shard.places[gap] = {};
  --shard.count;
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
  Block& block = locked.shard.places[find(locked.shard, address)];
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
  const size_t place = find(locked.shard, address);
  const uint64_t bytes = locked.shard.places[place].bytes;
  if (bytes != 0) remove(locked.shard, place);
  return bytes;
}

void forget_live_blocks() {
  if (!survives_forks) survives_forks = pthread_atfork(lock_all, unlock_all, unlock_all) == 0;
  lock_all();
  for (Shard& shard : shards) {
    if (shard.count != 0) std::fill_n(shard.places, kPlaces, Block{});
    shard.count = 0;
  }
  unlock_all();
}

}  // namespace opprof
