// Prints what a function returns as the process exits, just before torch's destructors run.

#include <cstdio>
#include <cstdlib>

namespace {
bool (*asked)();
}

extern "C" void print_at_exit(bool (*function)()) {
  asked = function;
  atexit([] { printf("%d\n", asked()); });
}
