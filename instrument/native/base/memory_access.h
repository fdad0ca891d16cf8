// Two ways to read another library's private structs: with checks during a self-test, and without
// checks once that has passed.
#pragma once

#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <cstring>

namespace opprof {

struct TrustedMemory {
  static bool is_readable(uintptr_t, size_t) { return true; }
};

struct CheckedMemory {
  static bool is_readable(uintptr_t address, size_t size) {
    constexpr size_t kMinPageBytes = 4096, kMaxReadBytes = 1 << 24;
    if (address < kMinPageBytes || size > kMaxReadBytes || address + size < address) return false;
    for (uintptr_t page = address & -kMinPageBytes; page < address + size; page += kMinPageBytes) {
      // The kernel copies the signal set in before it rejects the invalid request.
      if (syscall(SYS_rt_sigprocmask, -1, page, nullptr, 8) == 0 || errno != EINVAL) return false;
    }
    return true;
  }

  // Tests the check itself, because a sandbox's kernel might reject the request before it copies.
  static bool works() { return !is_readable(uintptr_t{1} << 63, 1); }
};

// Returns 0 if the address cannot be read.
template <typename Value, typename Memory = TrustedMemory>
Value read_at(uintptr_t address) {
  Value value{};
  if (Memory::is_readable(address, sizeof value)) {
    memcpy(&value, reinterpret_cast<const void*>(address), sizeof value);
  }
  return value;
}

}  // namespace opprof
