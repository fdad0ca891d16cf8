// Changes the addresses that libraries have of other libraries' functions.
#pragma once

#include <link.h>

#include <cstdint>

namespace opprof {

// Calls `visit` on each loaded library, which cannot be unloaded meanwhile.
template <typename Visit>
void for_each_library(Visit visit) {
  const auto each = [](dl_phdr_info* library, size_t, void* function) {
    (*static_cast<Visit*>(function))(*library);
    return 0;
  };
  dl_iterate_phdr(each, &visit);
}

// Does nothing if the word holds something else by now, or its page cannot be unlocked.
void replace_word(uintptr_t* word, uintptr_t expected, uintptr_t value);

// Whether it is linked to a library whose name begins so.
bool is_linked_to(const dl_phdr_info& library, const char* prefix);

// Makes the library's calls of a function go to another. The library must be loaded in full.
void redirect_calls(const dl_phdr_info& library, const char* name, uintptr_t replacement);

// Only the calls that the loader has bound to `original` already.
void redirect_bound_calls(const dl_phdr_info& library, uintptr_t original, uintptr_t replacement);

// The entry of a symbol that the library defines, or null. dladdr may give that of an alias.
ElfW(Sym) * find_symbol(const dl_phdr_info& library, const char* name);

}  // namespace opprof
