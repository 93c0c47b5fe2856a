/* The little of PMIx's client interface that xylem uses, so that building needs no PMIx. Its layouts and
 * numbers have been the same since PMIx 2. */
#ifndef XYLEM_PMIX_LIBRARY_H
#define XYLEM_PMIX_LIBRARY_H

#include <xylem.h>

#define PMIX_EVERY_RANK (UINT32_MAX - 1)

enum {
    PMIX_TYPE_BOOL = 1,
    PMIX_TYPE_STRING = 3,
    PMIX_TYPE_UINT32 = 14,
    PMIX_SCOPE_GLOBAL = 3
};

struct pmix_process {
    char job[256];
    uint32_t rank;
};

struct pmix_value {
    uint16_t type;
    union {
        bool flag;
        char *string;
        uint32_t uint32;
        void *room[8]; /* more than any version's, which is harmless while options go singly */
    };
};

struct pmix_option {
    char key[512];
    uint32_t flags;
    struct pmix_value value;
};

/* Each gives 0 for success. */
struct pmix_library {
    int (*init)(struct pmix_process *self, struct pmix_option *options, size_t option_count);
    int (*finalize)(const struct pmix_option *options, size_t option_count);
    int (*put)(uint8_t scope, const char *key, struct pmix_value *value);
    int (*commit)(void);
    int (*fence)(const struct pmix_process *processes, size_t count, const struct pmix_option *options,
                 size_t option_count);
    int (*get)(const struct pmix_process *owner, const char *key, const struct pmix_option *options,
               size_t option_count, struct pmix_value **value);
    const char *(*error_string)(int status);
};

xylem_status pmix_library_load(struct pmix_library *library);

#endif
