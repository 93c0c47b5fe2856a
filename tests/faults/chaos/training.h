/* What a chaos rank does between failures: checked calls in overlapping groups that come and go. */
#ifndef XYLEM_TESTS_TRAINING_H
#define XYLEM_TESTS_TRAINING_H

#include "chaos.h"

struct training {
    struct rank *self;
    struct team groups[GROUPS]; /* with no communicator where this rank is not a member */
};

/* All ranks take the same steps with the same seeds, so they call their groups in one order. A step that
 * fails leaves its first failure in the rank's `call`, and has aborted every communicator. */
bool training_step(struct training *training, size_t step, uint64_t seed);

/* Counts a call, or else records its failure and aborts. False for a failure. */
bool training_take_status(struct training *training, xylem_status status);

void training_abort(struct training *training);
void training_destroy_groups(struct training *training);

#endif
