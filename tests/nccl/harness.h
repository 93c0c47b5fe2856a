/* Stands in for NCCL: each case runs in two fresh processes, which load one version of the plugin. */
#ifndef NCCL_HARNESS_H
#define NCCL_HARNESS_H

#include "../../lib/adapters/nccl/abi.h"
#include "../../lib/util/numbers.h"

#include <stdbool.h>

#define CHECK(condition) ((condition) ? (void)0 : fail_case(__FILE__, __LINE__, #condition))
#define OK(call) CHECK((call) == NCCL_OK)
#define NAMED(function) .name = #function, .run = (function)

struct test_case {
    const char *name;
    void (*run)(void);
    int first_version; /* that it applies to */
    int killed;        /* the side that ends by SIGKILL, or 0 */
};

enum {
    SENDER = 1,
    RECEIVER
};

/* Each list ends with an empty case. */
extern const struct test_case traffic_cases[], trouble_cases[], cable_cases[], gpu_cases[];

/* pair.c */
extern int side;
bool passes_on_this_host(const char *plugin, int version, const struct test_case *test);
bool passes_across_hosts(const char *plugin, int version, const struct test_case *test);
_Noreturn void fail_case(const char *file, int line, const char *condition);
bool is_set_to(const char *variable, const char *value);
void tell(const void *data, size_t bytes);
void hear(void *data, size_t bytes);
void meet(void); /* waits for the other side, with no call of the plugin */

/* system.c. The plugin counts one tick between two of its calls as running time, and a longer jump as a
 * suspension. */
enum {
    TICKS_IN_A_SECOND = 5,
    TICKS_IN_AN_HOUR = 3600 * TICKS_IN_A_SECOND
};

void skip_ticks(int ticks);
extern _Atomic int calls_that_reach_no_host; /* the next so many connections */
extern _Atomic bool tcp_seems_silent;

/* Memory that a message is sent from or to. The CPU can use only its view, if it is a GPU's. */
struct buffer {
    uint8_t *address, *view;
    size_t bytes;
    int dma_buf;
    void *memory; /* its registration */
};

/* fake_gpu.c */
struct buffer gpu_allocate(size_t bytes);
extern _Atomic bool gpu_refuses_registration;

/* cables.c: both sides call these. The first flushes a receive into GPU memory, as NCCL does. */
void pass_checked(void *connection, struct buffer buffer, size_t offset, size_t bytes);
void go_through_a_cut_cable(void *connection, struct buffer buffer);
uint64_t bytes_on_cable(int device);

/* driver.c: either version, behind the calls of version 11. */
extern struct nccl_net_v11 net;
extern void *context;
extern char last_warning[1024], information[8192];
void load(const char *path, int version);
nccl_result try_to_start(void);
void start(void);

void *finish_connecting(int device, void *handle);
void *finish_accepting(void *listener);
void *open_connection(int sender, int device);
void close_connection(int sender, void *connection);
void *register_memory(void *connection, void *data, size_t bytes);

/* A send on the sender's side and a receive on the other. Null if the plugin has no room. */
void *post_as(int sender, void *connection, void *data, size_t bytes, void *memory);
void *post(void *connection, void *data, size_t bytes, void *memory);
nccl_result await_result(void *request, size_t *bytes);
size_t await(void *request);

uint8_t *allocate(size_t bytes);
void fill(uint8_t *data, size_t bytes, unsigned seed);
bool holds(const uint8_t *data, size_t bytes, unsigned seed);
void pass_message(void *connection, size_t bytes);

#endif
