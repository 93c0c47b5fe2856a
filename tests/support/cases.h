/* Cases: checks that share one process and one communicator for each setting, since on a slow transport or in
 * an emulator those cost far more than the checks do. Each is reported as a test of its own.
 *
 * A run is named GROUP/NAME/SETTING. SPMD_CASES, an extended shell pattern, selects runs by that name. */
#ifndef XYLEM_TESTS_CASES_H
#define XYLEM_TESTS_CASES_H

#include "spmd.h"

/* Patterns for the settings under which a case runs. */
#define ON_AUTO "auto"
#define ON_RING "ring"
#define ON_MAIN_ALGORITHMS "@(auto|ring|tree)"
#define ON_EVERY_ALGORITHM "!(reproducible-*)"
#define ON_REPRODUCIBLE "reproducible-*"

struct test_case {
    const char *name, *settings;
    void (*run)(xylem_comm *comm);
    struct test_case *next;
};

/* The body that follows gets `comm`, of all ranks, and must leave it usable. */
#define Case(group, title, where)                                                                            \
    static void group##_##title(xylem_comm *comm);                                                           \
    __attribute__((constructor)) static void add_##group##_##title(void)                                     \
    {                                                                                                        \
        static struct test_case entry = {                                                                    \
            .name = #group "/" #title, .settings = (where), .run = group##_##title};                         \
        case_add(&entry);                                                                                    \
    }                                                                                                        \
    static void group##_##title(xylem_comm *comm)

#define skip_case(reason)                                                                                    \
    do {                                                                                                     \
        case_note_skip(reason);                                                                              \
        return;                                                                                              \
    } while (0)

void case_add(struct test_case *entry);
void case_note_skip(const char *reason);

/* The value of `algorithm` in the running case. */
const char *case_algorithm(void);

/* Never 0, new at each call, and the same on ranks that have called it equally often in this case. */
uint64_t case_seed(void);

/* A second communicator of all ranks, which the cases of a setting share. All ranks must ask for it. */
xylem_comm *case_side(void);

#endif
