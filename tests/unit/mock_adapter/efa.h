/* What the files of the stand-in for libfabric share. */
#ifndef XYLEM_TESTS_EFA_H
#define XYLEM_TESTS_EFA_H

#include <rdma/fabric.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

/* As the program asked for them when it last opened a domain. */
extern uint32_t mock_version;
extern uint64_t mock_capabilities;

/* These replace the carrier's calls. */
void mock_adapt_domain(struct fid_domain *domain); /* efa_memory.c */
void mock_adapt_endpoint(struct fid_ep *ep);       /* efa_endpoint.c */

/* efa_memory.c. The carrier names memory by an offset, and reaches a GPU's through a second mapping. */
uint64_t mock_offset_of(uint64_t address, uint64_t key);
const void *mock_adapters_view(const void *source, const void *descriptor);

static inline bool variable_is(const char *name, const char *value)
{
    const char *text = getenv(name);
    return text && strcmp(text, value) == 0;
}

#endif
