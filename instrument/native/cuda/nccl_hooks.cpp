#include "cuda/nccl_hooks.h"

#include <dlfcn.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <iterator>
#include <utility>

#include "base/atomics.h"
#include "base/clock.h"
#include "collectives/open_collectives.h"
#include "core/recording.h"
#include "cuda/ring.h"
#include "hooks/got.h"
#include "hooks/loaded_libraries.h"

namespace opprof {
namespace {

constexpr char kLibrary[] = "libnccl.so.2";

enum class Role : uint8_t { kWhole, kOneShare, kEndsGroup, kStartsGroup };

struct Function {
  const char* name;
  Role role;  // for a collective, whether its count is of the whole buffer or of one rank's share
  Collective collective = {};
  size_t count_argument = 0;  // the data type is the next argument
  size_t communicator_argument = 0;
};

// The functions are hooked in this order, so that the end of every group whose start is seen is
// seen too.
constexpr Function kFunctions[] = {
    {"ncclGroupEnd", Role::kEndsGroup},
    {"ncclAllReduce", Role::kWhole, Collective::kAllReduce, 2, 5},
    {"ncclAllGather", Role::kOneShare, Collective::kAllGather, 2, 4},
    {"ncclReduceScatter", Role::kOneShare, Collective::kReduceScatter, 2, 5},
    {"ncclAlltoAll", Role::kOneShare, Collective::kAllToAll, 2, 4},
    {"ncclGather", Role::kOneShare, Collective::kGather, 2, 5},
    {"ncclScatter", Role::kOneShare, Collective::kScatter, 2, 5},
    {"ncclBroadcast", Role::kWhole, Collective::kBroadcast, 2, 5},
    {"ncclBcast", Role::kWhole, Collective::kBroadcast, 1, 4},
    {"ncclReduce", Role::kWhole, Collective::kReduce, 2, 6},
    {"ncclSend", Role::kWhole, Collective::kSend, 1, 4},
    {"ncclRecv", Role::kWhole, Collective::kRecv, 1, 4},
    {"ncclGroupStart", Role::kStartsGroup},
};
constexpr size_t kFunctionCount = std::size(kFunctions);
constexpr uint8_t kElementBytes[] = {1, 1, 4, 4, 8, 8, 2, 4, 8, 2, 1, 1};  // by ncclDataType_t

// No hooked function takes more than eight integer arguments.
using Arguments = std::array<uintptr_t, 8>;

// The calls that NCCL launches together: one, or all within the outermost group.
struct Launch {
  Collective collective;
  uintptr_t communicator;
  uint32_t ranks, calls, receives;
  uint64_t bytes, received_bytes;
  bool is_unknown;  // several kinds or communicators, or an unknown size
};

struct Caller {
  uint32_t group_depth;
  bool is_inside_nccl;  // NCCL may call its own hooked functions
  Launch launch;
};

uintptr_t originals[kFunctionCount], count_ranks;
thread_local Caller this_caller;

bool is_point_to_point(Collective collective) {
  return collective == Collective::kSend || collective == Collective::kRecv;
}

void add_call(Launch& launch, const Function& function, const Arguments& arguments) {
  const uintptr_t communicator = arguments[function.communicator_argument];
  const auto type = static_cast<uint32_t>(arguments[function.count_argument + 1]);
  if (launch.calls++ == 0) {
    launch.collective = function.collective;
    launch.communicator = communicator;
    launch.is_unknown |= !communicator || call<int>(count_ranks, communicator, &launch.ranks) != 0;
  }
  const bool is_same_kind =
      function.collective == launch.collective ||
      (is_point_to_point(function.collective) && is_point_to_point(launch.collective));
  launch.is_unknown |= !is_same_kind || communicator != launch.communicator;
  launch.is_unknown |= type >= std::size(kElementBytes);
  if (launch.is_unknown) return;
  const uint64_t shares = function.role == Role::kOneShare ? launch.ranks : 1;
  const uint64_t bytes = arguments[function.count_argument] * kElementBytes[type] * shares;
  const bool receives = function.collective == Collective::kRecv;
  (receives ? launch.received_bytes : launch.bytes) += bytes;
  launch.receives += receives;
}

// torch implements an all-to-all as a send and a receive for each rank.
Collective kind_of(const Launch& launch) {
  const uint32_t sends = launch.calls - launch.receives;
  if (launch.receives == 0 || sends == 0) return launch.collective;
  const bool is_with_all = sends == launch.ranks && launch.receives == launch.ranks;
  return is_with_all ? Collective::kAllToAll : Collective::kSendRecv;
}

// The call that launches a collective can block while NCCL connects to the other ranks.
CollectiveTicket begin_launch(const Launch& launch) {
  constexpr std::string_view kNames[] = {
      // by Collective
      "nccl:all_reduce", "nccl:all_gather", "nccl:reduce_scatter", "nccl:all_to_all",
      "nccl:gather",     "nccl:scatter",    "nccl:broadcast",      "nccl:reduce",
      "nccl:send",       "nccl:recv",       "nccl:send_recv"};
  ThreadState* thread = launch.calls != 0 && is_recording() ? this_thread() : nullptr;
  if (thread == nullptr) return {};
  return begin_collective(*thread, kNames[static_cast<size_t>(kind_of(launch))]);
}

// Marks the start of a collective's launch on this thread. An empty Launch marks the end.
void write_record(const Launch& launch) {
  const uint64_t now_ns = monotonic_ns();
  GpuBatch batch;
  GpuRecord& record = batch.add(GpuRecordKind::kCollective, now_ns, now_ns);
  record.lane = static_cast<uint32_t>(syscall(SYS_gettid));
  record.name = static_cast<uint16_t>(kind_of(launch));
  record.bytes = std::max(launch.bytes, launch.received_bytes);
  record.correlation = launch.ranks;
}

// Updates the thread's state, and returns what this call launches, which within a group is nothing.
Launch track_call(Caller& caller, const Function& function, const Arguments& arguments) {
  if (function.role == Role::kStartsGroup) {
    ++caller.group_depth;
  } else if (function.role == Role::kEndsGroup) {
    caller.group_depth -= caller.group_depth != 0;
  } else if (is_gpu_ring_open()) {
    add_call(caller.launch, function, arguments);
  } else {
    caller.launch.is_unknown = true;
  }
  return caller.group_depth == 0 ? std::exchange(caller.launch, {}) : Launch{};
}

int forward_call(size_t index, const Arguments& arguments) {
  const auto call_nccl = [&] {
    return call<int>(originals[index], arguments[0], arguments[1], arguments[2], arguments[3],
                     arguments[4], arguments[5], arguments[6], arguments[7]);
  };
  Caller& caller = this_caller;
  if (caller.is_inside_nccl) return call_nccl();
  const Launch launch = track_call(caller, kFunctions[index], arguments);
  const bool is_described = launch.calls != 0 && !launch.is_unknown;
  const CollectiveTicket ticket = begin_launch(launch);
  if (is_described) write_record(launch);
  caller.is_inside_nccl = true;
  const int result = call_nccl();
  caller.is_inside_nccl = false;
  if (is_described) write_record({});
  end_collective(ticket);
  return result;
}

template <size_t kIndex>
int hook(uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e, uintptr_t f, uintptr_t g,
         uintptr_t h) {
  return forward_call(kIndex, {a, b, c, d, e, f, g, h});
}

template <size_t... kIndexes>
constexpr auto list_hooks(std::index_sequence<kIndexes...>) {
  return std::array{hook<kIndexes>...};
}

constexpr auto kHooks = list_hooks(std::make_index_sequence<kFunctionCount>{});

void hook_function(const dl_phdr_info& nccl, size_t index) {
  ElfW(Sym)* symbol = find_symbol(nccl, kFunctions[index].name);
  if (symbol == nullptr) return;  // older versions lack some
  const uintptr_t original = nccl.dlpi_addr + symbol->st_value;
  const auto replacement = reinterpret_cast<uintptr_t>(kHooks[index]);
  publish(originals[index], original);
  replace_word(&symbol->st_value, symbol->st_value, replacement - nccl.dlpi_addr);
  for_each_library([&](const dl_phdr_info& library) {
    if (is_linked_to(library, kLibrary)) redirect_bound_calls(library, original, replacement);
  });
}

}  // namespace

void hook_nccl() {
  if (load(count_ranks) != 0) return;
  void* handle = dlopen(kLibrary, RTLD_LAZY | RTLD_NOLOAD);  // never closed, so it stays loaded
  void* function = handle != nullptr ? dlsym(handle, "ncclCommCount") : nullptr;
  link_map* loaded = nullptr;
  if (function == nullptr || dlinfo(handle, RTLD_DI_LINKMAP, &loaded) != 0) return;
  if (!replace<uintptr_t>(count_ranks, 0, reinterpret_cast<uintptr_t>(function))) return;
  dl_phdr_info nccl{};
  for_each_library([&](const dl_phdr_info& library) {
    if (library.dlpi_addr == loaded->l_addr) nccl = library;
  });
  for (size_t index = 0; index < kFunctionCount; ++index) hook_function(nccl, index);
}

}  // namespace opprof
