// A fake libnccl.so.2, with NCCL's signatures. A communicator points to its number of
// ranks. With -DAS_TORCH it is libtorch_cuda.so instead, which calls NCCL through slots.

#include "fake.h"

using Communicator = const int*;
using Launch = void (*)();

extern "C" {

int ncclGroupStart();
int ncclGroupEnd();
int ncclAllReduce(void*, void*, size_t count, int type, int op, Communicator, Launch stream);

#ifdef AS_TORCH

int torch_all_reduce(size_t count, Communicator communicator, Launch stream) {
  ncclGroupStart();
  ncclAllReduce(nullptr, nullptr, count, 7, 0, communicator, stream);
  return ncclGroupEnd();
}

#else

static thread_local int depth = 0;
static thread_local Launch pending = nullptr;

// The stream, which is the last argument, is a function that launches the kernel.
static int enqueue(Communicator communicator, Launch stream) {
  if (communicator == nullptr) return 4;
  ncclGroupStart();
  pending = stream;
  return ncclGroupEnd();
}

int ncclGroupStart() { return ++depth, 0; }

int ncclGroupEnd() {
  if (depth == 0) return 5;
  if (--depth == 0 && pending != nullptr) pending(), pending = nullptr;
  return 0;
}

int ncclCommCount(Communicator communicator, int* count) {
  require(communicator != nullptr, "NCCL is given no cause to print a warning");
  return *count = *communicator, 0;
}

int ncclAllReduce(void*, void*, size_t, int, int, Communicator on, Launch stream) {
  return enqueue(on, stream);
}
int ncclReduceScatter(void*, void*, size_t, int, int, Communicator on, Launch stream) {
  return enqueue(on, stream);
}
int ncclAllGather(void*, void*, size_t, int, Communicator on, Launch stream) {
  return enqueue(on, stream);
}
int ncclAlltoAll(void*, void*, size_t, int, Communicator on, Launch stream) {
  return enqueue(on, stream);
}
int ncclBroadcast(void*, void*, size_t, int, int, Communicator on, Launch stream) {
  return enqueue(on, stream);
}
int ncclBcast(void*, size_t, int, int, Communicator on, Launch stream) {
  return enqueue(on, stream);
}
int ncclReduce(void*, void*, size_t, int, int, int, Communicator on, Launch stream) {
  return enqueue(on, stream);
}
int ncclSend(void*, size_t, int, int, Communicator on, Launch stream) {
  return enqueue(on, stream);
}
int ncclRecv(void*, size_t, int, int, Communicator on, Launch stream) {
  return enqueue(on, stream);
}

// NCCL has a second name for each function.
#define ALIAS(name) [[gnu::alias(#name)]] decltype(name) p##name
ALIAS(ncclGroupStart);
ALIAS(ncclGroupEnd);
ALIAS(ncclAllReduce);
ALIAS(ncclSend);

#endif
}
