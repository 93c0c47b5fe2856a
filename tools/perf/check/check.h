/* `xylem-perf check`: its steps, and what they learn. Records travel between ranks, so they hold no pointer.
 */
#ifndef PERF_CHECK_H
#define PERF_CHECK_H

#include "../links.h"
#include "../measure.h"
#include "findings.h"

#include <sys/stat.h>
#include <xylem/transport.h>

enum {
    MOST_DEVICES = 64, /* of a host, over all transports */
    WORD_BYTES = 72,
    CAUSE_BYTES = 400,
    TIMED_MEMORIES = 2
};

/* The kinds of memory whose registration is timed. Registered memory has the pages of plain memory. */
extern const enum memory_kind timed_memories[TIMED_MEMORIES];

/* To register and deregister once. Both are NAN if the device refused. */
struct registration {
    double seconds, seconds_per_byte;
};

/* A later state replaces an earlier one, so a device that reaches either neighbour works. */
enum link_state {
    LINK_UNTRIED,
    LINK_UNAFFORDABLE,
    LINK_DEAD,
    LINK_WORKS
};

struct device_record {
    int rank;
    int place; /* of its transport, in the order of preference */
    char transport[TRANSPORT_NAME_BYTES], name[XYLEM_DEVICE_NAME_BYTES];
    char driver[WORD_BYTES], driver_version[WORD_BYTES], firmware[WORD_BYTES];
    uint64_t network;
    bool pins;
    double claimed_latency, claimed_bandwidth;
    struct registration registration[TIMED_MEMORIES];
    enum link_state state;
    int peer;
    char peer_device[XYLEM_DEVICE_NAME_BYTES];
    double latency, bandwidth; /* as it sends */
    char cause[CAUSE_BYTES];   /* of a state other than LINK_WORKS */
};

struct host_record {
    int rank;
    char name[HOST_BYTES], version[WORD_BYTES], kernel[WORD_BYTES], machine[WORD_BYTES];
    char transports[WORD_BYTES]; /* that reach its peers in the job */
    char huge_pages[WORD_BYTES], shared_huge_pages[WORD_BYTES];
    double lockable_bytes; /* INFINITY if no limit matters */
    double copy_seconds_per_byte;
    int rdma_ports;
};

/* One collective on one kind of memory, at one size and placement. */
struct result {
    const struct collective *collective;
    enum memory_kind memory;
    enum placement placement;
    size_t bytes;
    uint64_t wrong;
    int first_wrong_rank;
    double microseconds;
    char algorithm[NAME_BYTES];
};

/* The main thread owns this. The lists are this rank's own, until rank 0 replaces its with those of all. */
struct check {
    struct options options; /* the bench reads these, and each step sets what it needs */
    struct bench bench;
    struct survey survey; /* only its hosts */
    int rank;             /* as the launcher has it, if start-up failed */
    uint64_t start;
    struct stat earlier_report; /* the file of -J as it was at the start */
    bool is_examined;
    struct host_record *hosts;
    struct device_record *devices;
    struct result *results;
    struct finding *findings;
    size_t host_count, device_count, result_count, finding_count;
};

static inline double seconds_since(uint64_t start)
{
    return (double)(now_nanoseconds() - start) * 1e-9;
}

/* Returns the exit status. */
int check_run(const struct options *options);

/* ending.c. Both return the exit status. The second is for a job that cannot talk. */
int end_together(struct check *check);
int end_alone(struct check *check, const char *step);
const char *host_of(const struct check *check, int rank);

bool check_operations(struct check *check, double seconds); /* operations.c */
bool check_links(struct check *check, double seconds);      /* ring.c */
void examine_host(struct check *check);                     /* host.c */
void examine_devices(struct check *check);                  /* devices.c */

/* host.c: the first line of a file, or "". */
struct phrase attribute(const char *folder, const char *name);

/* registration.c. An exclusive device serves no second call. */
void time_registration(const struct check *check, const xylem_transport *transport, xylem_device *device,
                       bool exclusive, struct device_record *record);
double time_copy(const struct check *check);

/* judge.c: each adds findings. */
void judge_results(const struct check *check);
void judge_host(const struct check *check);

/* as_text.c and as_json.c */
void print_report(const struct check *check);
void write_report(FILE *to, const struct check *check);

#endif
