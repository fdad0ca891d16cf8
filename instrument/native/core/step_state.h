// What each thread keeps in order to find its steps and to split them into parts.
#pragma once

#include "layout.h"

namespace opprof {

// A thread's running sums at one time. A step is the difference between two moments.
struct Moment {
  uint64_t ns;
  uint64_t events_written;
  uint64_t part_ns[kStepPartCount];
  uint32_t model_calls;
  uint32_t decode_calls;  // those that were given one token for each sequence
  uint32_t epoch;         // the one that was counting, or 0
};

// The iteration that a thread is in. See steps/loops.h. Models and optimizers are only compared.
struct Loop {
  Moment start;
  Moment pass_start;   // after the last backward pass, or else `start`
  Moment last_update;  // the end of the last update that did not end the iteration
  uint64_t held_series;
  uint64_t forward_ns_at_last_step;
  const void* first_model;
  const void* last_model;
  const void* evaluated_model;
  const void* closing_optimizer;  // whose update ends an iteration
  const void* first_optimizer;    // of the others, in this iteration
  const void* last_optimizer;
  bool has_started;
  bool is_whole;  // whether the iteration was seen from its beginning
  bool has_fetched;
  bool has_run_forward;  // since pass_start
  bool has_run_training_mode;
  bool is_first_round;  // no optimizer has updated twice yet
  bool has_evaluated, had_evaluated;
  bool has_ever_run_forward, has_ever_run_backward;
};

// An iterator over a data loader, from its epoch's start to its end.
struct OpenEpoch {
  const void* iterator;  // only compared
  Loader* loader;
  bool has_fetched;
};

constexpr size_t kMaxOpenEpochs = 16;

struct StepState {
  uint32_t epoch;  // of the recording that all this belongs to
  StepPart part;
  bool has_seen_prompt;
  uint8_t next_open_epoch;
  uint64_t last_model_call_ns;
  const void* known_model;  // the last layer that was found to be a model, and its type
  const void* known_model_type;
  Moment sums;  // as of the last change of part
  Loop loop;
  OpenEpoch open_epochs[kMaxOpenEpochs];
};

}  // namespace opprof
