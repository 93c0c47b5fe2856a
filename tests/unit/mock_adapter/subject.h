/* The verbs transport on the mock, with one device, one endpoint and one link, and a tally of its reports. */
#ifndef XYLEM_TESTS_SUBJECT_H
#define XYLEM_TESTS_SUBJECT_H

#include "mock.h"
#include "verbs.h"

#include <criterion/criterion.h>

#define table_each(item, table) for (__typeof__(*(table)) *(item) = (table); (item) < (&(table))[1]; (item)++)

#define ROUTE "192.0.2.1"
#define ROUTE_GID "::ffff:" ROUTE
#define INFINIBAND_GID "fe80::1"

struct subject {
    xylem_device_request request;
    xylem_device *device;
    xylem_device_info info;
    xylem_endpoint *endpoint;
    xylem_link *link;
    xylem_link_info link_info;
    struct link_address peer; /* at first, the link's own address */

    xylem_status status;
    char error[1024], warning[1024];
    unsigned warnings, connected, written, notified, link_failures, endpoint_failures;
};

extern struct subject subject;
extern const xylem_transport *const transport;

void begin(void); /* with no adapter */
void end(void);   /* closes all, and asserts that nothing is left */
void refuse(const char *function, int error);

xylem_status open_device(void);
xylem_status open_link(bool active); /* and whatever it needs that is not open yet */
void connect_link(void);
void settle(void); /* polls until the transport would sleep */

void expect_words(const char *text, const char *words);
void expect_link_failure(xylem_status status, const char *words);

#endif
