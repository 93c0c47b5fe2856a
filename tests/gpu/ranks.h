/* What the ranks of a test on a GPU share. They are forked before any touches the driver. */
#ifndef XYLEM_TESTS_RANKS_H
#define XYLEM_TESTS_RANKS_H

#include "../faults/expect.h"
#include "../support/cuda/stand_in.h"
#include "gpu.h"

enum {
    MIB = 1 << 20,
    WORDS = 12 * MIB / sizeof(uint32_t), /* more portions than the ring has bays */
    SEED = 7
};

/* Set by open_view and open_links. */
extern CUstream stream;
extern xylem_comm *view;

#define REQUIRE(condition)                                                                                   \
    do {                                                                                                     \
        if (!(condition))                                                                                    \
            give_up("line %d: %s does not hold; the last error is: %s", __LINE__, #condition,                \
                    xylem_last_error());                                                                     \
    } while (0)

void open_view(struct rank *self);
uint32_t *words_of(int id, size_t count, CUstream on);

/* How many of the words are all ones. The rest must be the sum of those of the ranks from `first` up to
 * `end`. */
size_t count_spoilt(const uint32_t *memory, size_t count, int first, int end, CUstream on);

xylem_status sum(xylem_comm *on, uint32_t *words, size_t count, xylem_request **request);
void open_links(struct rank *self);

/* Stands for a long kernel: holds the stream until the word is set. */
_Atomic uint32_t *hold(CUstream held);

bool is_stand_in(void);
bool has_hazard(void);
void skip_under_module_loads(void);

_Noreturn void exit_with_communicator_open(const struct rank *self);

#endif
