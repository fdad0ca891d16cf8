// How the fake fills the client's buffers and hands them back.
#pragma once

#include <cupti.h>

#include <string>

void set_buffer_callbacks(CUpti_BuffersCallbackRequestFunc, CUpti_BuffersCallbackCompleteFunc);

// Calls and work go into separate buffers on each thread, so either may be delivered first.
// A record is unfinished until `ready_ns`. A kernel's name lasts only until its buffer is returned.
void append_record(const void* record, size_t size, uint64_t ready_ns, const char* name = nullptr);

void flush_buffers(bool is_forced);

// As finalising does: they are never returned.
void abandon_buffers();

// A time on CLOCK_MONOTONIC, as CUPTI's present clock has it.
uint64_t on_cuptis_clock(uint64_t time_ns);

// From another thread, while the caller waits: that hangs if the caller holds what the client
// needs.
void deliver_empty_buffer_elsewhere(const char* rule);
