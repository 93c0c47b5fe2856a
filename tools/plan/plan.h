/* What xylem-plan was asked, and the parts that answer. */
#ifndef XYLEM_PLAN_H
#define XYLEM_PLAN_H

#include "tuning/model.h"
#include "util/text.h"

enum {
    EXIT_USAGE = 2,
    MOST_SLOW_HOSTS = 256,
    MOST_COUNTED_RANKS = 1024 /* counting takes time and memory with the square of the ranks */
};

enum output {
    OUTPUT_TABLE,
    OUTPUT_JSON,
    OUTPUT_STEPS,
    OUTPUT_DOT
};

struct slow_host {
    int host;
    double rate;
};

struct question {
    enum output output;
    int ranks, hosts, racks;
    struct slow_host slow[MOST_SLOW_HOSTS];
    int slow_count;
    struct layout layout;
    int listed_rank;
    enum algorithm drawn;
    struct call call;
    struct model model;
};

/* What one call costs, in elements. A rank or a link counts the larger of what it sends and receives. */
struct cost {
    double steps; /* the longest chain of messages in which each waits for the one before */
    double peers; /* the most ranks that any talks to */
    double busiest_rank, busiest_link, busiest_uplink;
    double strain; /* the most at any link, times its slowness */
};

/* These exit with a message. */
_Noreturn void refuse(const char *format, ...) PRINTF_LIKE(1);
_Noreturn void out_of_memory(void);
void *allocate(size_t count, size_t bytes_each);

/* Each takes trimmed text, and returns false if it is no such value. */
bool parse_size(const char *text, double *bytes);
bool parse_rate(const char *text, double *bytes_per_second);
bool parse_delay(const char *text, double *seconds);

/* The caller destroys its layout. */
struct question read_question(int argc, char **argv);
void print_usage(void);

/* Ranks fill the hosts in order, as evenly as they can. The caller destroys the layout. */
struct layout spread_over_hosts(int ranks, int hosts);
/* Hosts fill the racks in the same way. */
void spread_over_racks(struct layout *layout, int racks, const struct slow_host *slow, int slow_count,
                       double ordinary_rate);

void generate_or_exit(struct schedule *s, const struct layout *layout, const struct call *call,
                      const struct plan *plan, uint64_t slice);

/* From every rank's steps. */
struct cost count_cost(const struct layout *layout, const struct call *call, const struct estimate *estimate);
double count_steps(const struct layout *layout, const struct call *call, generator *generate, uint64_t slices,
                   uint64_t slice);

struct phrase form_name(const struct form *form);

/* How many times the call's count the larger buffer holds. */
uint64_t shares_in_buffer(const struct question *question);

void print_comparison(const struct question *question);
void print_steps(const struct question *question);
void print_dot(const struct question *question);

#endif
