/* Calls that rank 0 makes while many requests, groups or peers exist. Each subject also checks what arrives.
 */
#include "counting.h"

#include <stdlib.h>
#include <unistd.h>

enum {
    LARGE_COUNT = 20000, /* of int32, which is more than a slot holds */
    PROBES = 500,
    LULL_MICROSECONDS = 100000 /* after which the progress thread has parked whatever stands still */
};

static xylem_comm *world;
static int rank;
static int32_t large[LARGE_COUNT];

static void meet(void)
{
    require_ok(xylem_barrier(world, NULL));
}

static xylem_comm *twin(void)
{
    xylem_comm *comm;
    require_ok(xylem_comm_split(world, 0, rank, &comm));
    return comm;
}

static void send_tag(xylem_comm *comm, int peer, int tag)
{
    require_ok(xylem_send(comm, &tag, 1, XYLEM_INT32, peer, tag, NULL));
}

struct receive {
    int32_t value;
    int source;
    xylem_request *request;
};

enum {
    ANY = -1
};

static void post(xylem_comm *comm, struct receive *receive, int peer, int tag)
{
    *receive = (struct receive){.value = -1, .source = peer};
    if (peer == ANY)
        require_ok(
            xylem_recv_any(comm, &receive->value, 1, XYLEM_INT32, &receive->source, tag, &receive->request));
    else
        require_ok(xylem_recv(comm, &receive->value, 1, XYLEM_INT32, peer, tag, &receive->request));
}

static void finish(struct receive *receive, int sender, int tag)
{
    require_ok(xylem_wait(receive->request));
    require(receive->value == tag && receive->source == sender);
}

enum first {
    RECEIVES_FIRST,
    TESTED_RECEIVES_FIRST,
    SENDS_FIRST
};

/* The sends come in the opposite order to the receives. They have to fit a new channel's budget. */
static void exchange(int n, int sender, int peer, enum first first)
{
    struct receive *receives = zeroed(n, sizeof *receives);
    xylem_comm *comm = twin();
    require_ok(xylem_barrier(comm, NULL));
    begin_count();
    for (int turn = 0; turn < 2; turn++) {
        bool sends = turn == (first != SENDS_FIRST), done;
        for (int i = 0; i < n && sends && rank == sender; i++)
            send_tag(comm, 0, n - 1 - i);
        for (int i = 0; i < n && !sends && rank == 0; i++) {
            post(comm, &receives[i], peer, i);
            require(first != TESTED_RECEIVES_FIRST ||
                    (xylem_test(receives[i].request, &done) == XYLEM_OK && !done));
        }
        require_ok(xylem_barrier(comm, NULL));
    }
    for (int i = 0; i < n && rank == 0; i++)
        finish(&receives[i], sender, i);
    end_count(n);
    meet();
    require_ok(xylem_comm_destroy(comm));
    free(receives);
}

static void posted_receives(int n)
{
    exchange(n, 1, 1, RECEIVES_FIRST);
}

static void tested_receives(int n)
{
    exchange(n, 1, 1, TESTED_RECEIVES_FIRST);
}

static void receives_from_any(int n)
{
    exchange(n, 1, ANY, RECEIVES_FIRST);
}

static void receives_from_self(int n)
{
    exchange(n, 0, 0, RECEIVES_FIRST);
}

static void unexpected_messages(int n)
{
    exchange(n, 1, 1, SENDS_FIRST);
}

static void unexpected_for_any(int n)
{
    exchange(n, 1, ANY, SENDS_FIRST);
}

static void sends_to_self(int n)
{
    exchange(n, 0, 0, SENDS_FIRST);
}

/* Large ones, which wait for their receives. The last few to be posted are counted. */
static void posted_sends(int n)
{
    enum {
        COUNTED = 64
    };
    xylem_request **requests = zeroed(n, sizeof(xylem_request *));
    for (int i = 0; i < n && rank == 0; i++) {
        if (i == n - COUNTED)
            begin_count();
        require_ok(xylem_send(world, large, LARGE_COUNT, XYLEM_INT32, 1, i, &requests[i]));
    }
    if (rank == 0)
        end_count(COUNTED);
    meet();
    for (int i = n; i-- > 0;)
        require_ok(rank ? xylem_recv(world, large, LARGE_COUNT, XYLEM_INT32, 0, i, NULL)
                        : xylem_wait(requests[i]));
    free(requests);
}

/* The count is of one receive and the progress thread's rounds that follow it. */
static void idle_groups(int n)
{
    xylem_comm **groups = zeroed(n, sizeof(xylem_comm *));
    xylem_request **requests = zeroed(n, sizeof(xylem_request *));
    for (int i = 0; i < n; i++) {
        require_ok(xylem_barrier(groups[i] = twin(), NULL));
        if (rank == 0)
            require_ok(xylem_recv(groups[i], large, LARGE_COUNT, XYLEM_INT32, 1, 0, &requests[i]));
    }
    if (rank == 0) {
        struct receive receive;
        usleep(LULL_MICROSECONDS);
        begin_count();
        post(world, &receive, 0, 0);
        usleep(LULL_MICROSECONDS);
        end_count(1);
        send_tag(world, 0, 0);
        finish(&receive, 0, 0);
    }
    meet();
    /* Rank 0 is in another call, so each send ends only if it wakes that rank's progress thread. */
    for (int i = 0; i < n && rank == 1; i++)
        require_ok(xylem_send(groups[i], large, LARGE_COUNT, XYLEM_INT32, 0, 0, NULL));
    meet();
    for (int i = 0; i < n; i++) {
        require_ok(rank ? XYLEM_OK : xylem_wait(requests[i]));
        require_ok(xylem_comm_destroy(groups[i]));
    }
    free(requests);
    free(groups);
}

static void test_often(xylem_request *request)
{
    bool done;
    for (int i = 0; i < PROBES; i++)
        require(xylem_test(request, &done) == XYLEM_OK && !done);
}

/* Ranks 1 to n have each sent once. When they send again, rank 0 has long stopped polling them. */
static void peers_used_once(int n)
{
    xylem_comm *comm = twin();
    struct receive receive = {0};
    if (rank > 0 && rank <= n)
        send_tag(comm, 0, rank);
    for (int peer = 1; peer <= n && rank == 0; peer++) {
        post(comm, &receive, peer, peer);
        finish(&receive, peer, peer);
    }
    if (rank == 0) {
        post(comm, &receive, 1, 0);
        test_often(receive.request);
        begin_count();
        test_often(receive.request);
        end_count(PROBES);
    }
    meet();
    if (rank > 0 && rank <= n)
        send_tag(comm, 0, rank - 1);
    for (int peer = 1; peer <= n && rank == 0; peer++) {
        if (peer > 1)
            post(comm, &receive, ANY, peer - 1);
        finish(&receive, peer, peer - 1);
    }
    meet();
    require_ok(xylem_comm_destroy(comm));
}

int main(int argc, char **argv)
{
    static const struct test_subject subjects[] = {{"posted-receives", posted_receives},
                                                   {"tested-receives", tested_receives},
                                                   {"receives-from-any", receives_from_any},
                                                   {"receives-from-self", receives_from_self},
                                                   {"unexpected-messages", unexpected_messages},
                                                   {"unexpected-for-any", unexpected_for_any},
                                                   {"sends-to-self", sends_to_self},
                                                   {"posted-sends", posted_sends},
                                                   {"idle-groups", idle_groups},
                                                   {"peers-used-once", peers_used_once},
                                                   {0}};
    require_ok(xylem_comm_create(NULL, &world));
    rank = xylem_comm_rank(world);
    run_subject(subjects, argc, argv);
    meet();
    require_ok(xylem_comm_destroy(world));
    return EXIT_SUCCESS;
}
