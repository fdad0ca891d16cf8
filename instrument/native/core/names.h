// Interns names as small ids. Lookup is by content, because frameworks reuse the addresses of their
// names.
#pragma once

#include <string_view>

#include "base/hash_index.h"
#include "layout.h"

namespace opprof {

using NameId = uint16_t;

// Returns the id of a name, or overflow_name() if the table is full. A known name takes no lock.
NameId intern_name(std::string_view text, Framework framework, Span span);

std::string_view text_of(NameId name);

// Returns the name under which calls are counted when there is no room for their own.
NameId overflow_name(Framework framework, Span span);
NameId overflow_name(NameId name);

bool names_are_filling_up();

// Empties the table except for the reserved names. Every id that is cached elsewhere becomes
// invalid.
void reset_names();

void copy_names_to(Segment& other);

}  // namespace opprof
