/* A store for scripted ranks, in the working folder. */
#ifndef XYLEM_TESTS_LINK_STORE_H
#define XYLEM_TESTS_LINK_STORE_H

#include <xylem.h>

/* The config lasts as long as the process. */
const xylem_config *link_store_config(void);

#endif
