/* Serves store.c's two rounds of keys through PMIx, each closed by a fence: the one exchange that every
 * launcher's server offers.
 *
 * libpmix's calls may block for ever, so each runs on a thread that the caller can abandon at its deadline.
 * libpmix's own thread inherits that one's blocked signals. */
#include "control/pmix.h"

#include "control/greeting.h"
#include "control/pmix_library.h"
#include "util/clock.h"
#include "util/log.h"
#include "util/numbers.h"
#include "util/settings.h"
#include "util/system.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const double disconnect_seconds = 5;
static const char slurms_limit[] = "; Slurm waits only 300 s for all ranks, unless SLURM_PMIX_TIMEOUT is set";

static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local bool has_turn;
static _Atomic pid_t first_user;

/* Belongs to the thread whose turn it is, and during a call to that call's thread. */
static struct {
    struct pmix_library library;
    struct pmix_process self;
    bool connected;
    unsigned meetings; /* makes each one's keys its own */
    double deadline, timeout;
    /* After a failure a call may still be under way, or this rank out of step with the others' fences. */
    xylem_status failure;
    char failure_text[ERROR_TEXT_BYTES];
} client;

/* Static, since an abandoned thread may still use it. */
static struct {
    int (*run)(void);
    int bell, result;
    struct pmix_process owner;
    struct phrase key;
    struct pmix_value value;
} call;

static void *run_call(void *unused)
{
    call.result = call.run();
    bell_ring(call.bell);
    return unused;
}

static int run_fence(void)
{
    struct pmix_process all = client.self;
    all.rank = PMIX_EVERY_RANK;
    const struct pmix_option collect = {"pmix.collect", .value = {PMIX_TYPE_BOOL, .flag = true}};
    return client.library.fence(&all, 1, &collect, 1);
}

static bool await_call(const char *what)
{
    if (descriptor_await(call.bell, POLLIN, fmin(client.deadline, clock_awake() + start_up_warning_seconds)))
        return true;
    if (clock_awake() < client.deadline)
        log_at(XYLEM_LOG_WARN,
               "start-up: this process waits for PMIx to %s; PMIx does not say who is missing", what);
    return descriptor_await(call.bell, POLLIN, client.deadline);
}

static xylem_status call_on_thread(int (*run)(void), const char *what)
{
    pthread_t thread;
    call.run = run;
    TRY(bell_open(&call.bell));
    xylem_status status = thread_start(&thread, "xylem-pmix", run_call, NULL);
    if (status == XYLEM_OK && !await_call(what)) {
        pthread_detach(thread);
        return fail(XYLEM_ERR_TIMEOUT,
                    "start-up: PMIx could not %s in %s; check that every process of the launcher runs, and "
                    "calls xylem_comm_create",
                    what, phrase_seconds(client.timeout).text);
    }
    if (status == XYLEM_OK)
        pthread_join(thread, NULL);
    descriptor_close(&call.bell);
    TRY(status);
    if (call.result != 0)
        return fail(XYLEM_ERR_TRANSPORT, "PMIx could not %s (%s)%s", what,
                    client.library.error_string(call.result),
                    run == run_fence && getenv("SLURM_STEP_ID") ? slurms_limit : "");
    return XYLEM_OK;
}

/* Comes before any write to `call`. */
static xylem_status check_usable(void)
{
    return client.failure == XYLEM_OK ? XYLEM_OK : fail(client.failure, "%s", client.failure_text);
}

/* `what` completes "PMIx could not ...". */
static xylem_status make_call(int (*run)(void), const char *what)
{
    TRY(check_usable());
    client.failure = call_on_thread(run, what);
    text_copy(client.failure_text, sizeof client.failure_text, error_latest());
    return client.failure;
}

static int run_init(void)
{
    return client.library.init(&client.self, NULL, 0);
}

static int run_finalize(void)
{
    return client.library.finalize(NULL, 0);
}

static int run_put(void)
{
    int result = client.library.put(PMIX_SCOPE_GLOBAL, call.key.text, &call.value);
    return result ? result : client.library.commit();
}

static int run_get(void)
{
    struct pmix_value *value = NULL;
    int result = client.library.get(&call.owner, call.key.text, NULL, 0, &value);
    call.value = (struct pmix_value){.type = value ? value->type : 0};
    if (value && value->type == PMIX_TYPE_STRING)
        call.value.string = value->string;
    else if (value && value->type == PMIX_TYPE_UINT32)
        call.value.uint32 = value->uint32;
    free(value);
    return result;
}

static xylem_status get_value(uint32_t rank, struct phrase key, uint16_t type)
{
    TRY(check_usable());
    call.owner = client.self;
    call.owner.rank = rank;
    call.key = key;
    TRY(make_call(run_get, phrase("get %.100s", key.text).text));
    if (call.value.type == type && (type != PMIX_TYPE_STRING || call.value.string))
        return XYLEM_OK;
    if (call.value.type == PMIX_TYPE_STRING)
        free(call.value.string);
    return fail(XYLEM_ERR_TRANSPORT, "PMIx's %s has an unexpected type", key.text);
}

/* PMIx_Init passes choices to itself through these variables. */
static xylem_status init_keeping_environment(void)
{
    static const char *const names[] = {"PMIX_MCA_psec", "PMIX_MCA_ptl", "PMIX_MCA_gds"};
    TRY(check_usable());
    bool was_set[LENGTH_OF(names)];
    struct phrase before[LENGTH_OF(names)];
    for (size_t i = 0; i < LENGTH_OF(names); i++) {
        const char *value = getenv(names[i]);
        was_set[i] = value != NULL;
        before[i] = phrase("%s", value ? value : "");
    }
    xylem_status status = make_call(run_init, "reach the launcher");
    for (size_t i = 0; i < LENGTH_OF(names) && status != XYLEM_ERR_TIMEOUT; i++)
        if (was_set[i])
            setenv(names[i], before[i].text, 1);
        else
            unsetenv(names[i]);
    return status;
}

static void set_deadline(double timeout)
{
    client.timeout = timeout;
    client.deadline = clock_awake() + timeout;
}

/* mpirun takes the exit of a connected process for a crash. No earlier moment will do: a client that connects
 * again, for another communicator or for MPI, may fail or hang (seen with PMIx 4.2.2 and 5.0.8). */
static void disconnect_at_exit(void)
{
    if (first_user != getpid() || pthread_mutex_trylock(&turn) != 0)
        return;
    set_deadline(disconnect_seconds);
    if (client.connected)
        make_call(run_finalize, "disconnect");
    pthread_mutex_unlock(&turn);
}

static xylem_status connect_and_identify(int *rank, int *size)
{
    if (!client.library.error_string) {
        TRY(pmix_library_load(&client.library));
        if (atexit(disconnect_at_exit) != 0)
            return fail_no_memory("an exit handler");
    }
    TRY(client.connected ? XYLEM_OK : init_keeping_environment());
    client.connected = true;
    TRY(get_value(PMIX_EVERY_RANK, phrase("pmix.job.size"), PMIX_TYPE_UINT32));
    if (call.value.uint32 > MAX_RANKS || client.self.rank >= call.value.uint32)
        return fail(XYLEM_ERR_ARGUMENT, "PMIx makes this rank %u of %u, and a job has at most %d",
                    client.self.rank, call.value.uint32, MAX_RANKS);
    *rank = (int)client.self.rank;
    *size = (int)call.value.uint32;
    return XYLEM_OK;
}

xylem_status pmix_connect(double timeout, int *rank, int *size)
{
    if (first_user && first_user != getpid())
        return fail(XYLEM_ERR_UNSUPPORTED, "a forked child cannot use its parent's connection to PMIx");
    first_user = getpid();
    pthread_mutex_lock(&turn);
    has_turn = true;
    set_deadline(timeout);
    xylem_status status = connect_and_identify(rank, size);
    return status == XYLEM_ERR_TRANSPORT ? XYLEM_ERR_UNSUPPORTED : status;
}

void pmix_end_turn(void)
{
    if (has_turn)
        pthread_mutex_unlock(&turn);
    has_turn = false;
}

static struct phrase key_in_meeting(const char *key)
{
    return phrase("%.100s/%u", key, client.meetings);
}

static xylem_status fence(void)
{
    return make_call(run_fence, "bring all ranks together");
}

static xylem_status set(void *context, const char *key, const char *value)
{
    (void)context;
    TRY(check_usable());
    call.key = key_in_meeting(key);
    call.value = (struct pmix_value){PMIX_TYPE_STRING, .string = strdup(value)};
    if (!call.value.string)
        return fail_no_memory("the rendezvous");
    xylem_status status = make_call(run_put, "reach the launcher");
    if (status != XYLEM_ERR_TIMEOUT)
        free(call.value.string);
    return status == XYLEM_OK ? fence() : status;
}

/* Keys are "xylem/RANK/NAME". The other ranks get one key only, which rank 0 sets in the second round. */
static xylem_status get(void *context, const char *key, char *value, size_t capacity, double seconds)
{
    (void)context, (void)seconds;
    TRY(client.self.rank == 0 ? XYLEM_OK : fence());
    TRY(get_value((uint32_t)strtoul(key + strlen("xylem/"), NULL, 10), key_in_meeting(key),
                  PMIX_TYPE_STRING));
    text_copy(value, capacity, call.value.string);
    free(call.value.string);
    return XYLEM_OK;
}

xylem_store pmix_store(void)
{
    client.meetings++;
    return (xylem_store){.size = sizeof(xylem_store), .set = set, .get = get};
}

bool pmix_owns_store(const xylem_store *store)
{
    return store->set == set;
}
