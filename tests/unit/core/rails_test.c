/* Two hosts with several adapters each, which the hostile transport's wires stand for. */
#include "hostile/wires.h"
#include "thread_job.h"

#include <criterion/criterion.h>
#include <criterion/redirect.h>
#include <dlfcn.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    COUNT = 1 << 20,
    BYTES = COUNT * sizeof(uint32_t),
    MOST_WAITS = 2000,
    WAIT_MICROSECONDS = 10000,
    FEW_BYTES = 64 /* a probe's, and no message's */
};

static struct wire *wires;
static const char *devices[2], *queue_pairs = "1";
static uint64_t expected_links;

static struct wire *wire(char letter)
{
    return &wires[letter - 'a'];
}

static void load_wires(void)
{
    setenv("HOSTILE_MAX_WRITE", "65536", 1);
    void *module = dlopen(HOSTILE_MODULE, RTLD_NOW);
    cr_assert(module && (wires = dlsym(module, "hostile_wires")));
}

TestSuite(rails, .init = load_wires);

static void configure(xylem_config *config, int rank)
{
    require_ok(xylem_config_set(config, "transport", HOSTILE_MODULE));
    require_ok(xylem_config_set(config, "devices", devices[rank]));
    require_ok(xylem_config_set(config, "queue-pairs", rank ? queue_pairs : "1"));
}

static void run(const char *first, const char *second, uint64_t links, void (*body)(const struct rank *rank))
{
    devices[0] = first;
    devices[1] = second;
    expected_links = links;
    run_thread_job(2, configure, body);
}

static xylem_status sum(xylem_comm *comm, size_t count)
{
    uint32_t *data = malloc(count * sizeof *data), rank = (uint32_t)xylem_comm_rank(comm);
    require(data != NULL);
    for (uint32_t i = 0; i < count; i++)
        data[i] = i * (2 * rank + 3) + rank;
    /* Plain memory would keep to two devices. */
    require_ok(xylem_mem_register(data, count * sizeof *data));
    xylem_status status = xylem_allreduce(comm, data, data, count, XYLEM_UINT32, XYLEM_SUM, NULL);
    require_ok(xylem_mem_deregister(data));
    for (uint32_t i = 0; i < count && status == XYLEM_OK; i++)
        require(data[i] == 8 * i + 1);
    free(data);
    return status;
}

static uint64_t links_of(xylem_comm *comm)
{
    xylem_stats stats = {.size = sizeof stats};
    require_ok(xylem_comm_stats(comm, &stats));
    return stats.links;
}

/* Links that come up later do so with no call of the rank's. */
static void watch_links_come_up(xylem_comm *comm)
{
    for (int i = 0; i < MOST_WAITS && links_of(comm) < expected_links; i++)
        usleep(WAIT_MICROSECONDS);
    require(links_of(comm) == expected_links);
}

static void await_links(xylem_comm *comm)
{
    require_ok(xylem_barrier(comm, NULL));
    watch_links_come_up(comm);
    meet_all_ranks();
}

static void sum_over_all_links(const struct rank *rank)
{
    await_links(rank->comm);
    require_ok(sum(rank->comm, COUNT));
    require(links_of(rank->comm) == expected_links);
    meet_all_ranks();
}

static void expect_shares(const char *used, const char *idle)
{
    for (const char *letter = used; *letter; letter++)
        cr_expect_gt(wire(*letter)->bytes, BYTES / strlen(used), "wire %c has half its share", *letter);
    for (; *idle; idle++)
        cr_expect_lt(wire(*idle)->bytes, FEW_BYTES, "wire %c is idle", *idle);
}

Test(rails, large_transfers_stripe_over_every_pair)
{
    run("ABC", "ABC", 3, sum_over_all_links);
    expect_shares("abc", "");
}

Test(rails, devices_pair_by_subnet_whatever_their_order)
{
    wire('a')->mute = wire('b')->mute = true;
    run("AB", "BA", 2, sum_over_all_links);
    expect_shares("ab", "");
}

Test(rails, devices_that_refuse_each_other_try_the_rest)
{
    run("abc", "cab", 3, sum_over_all_links);
    expect_shares("abc", "");
}

Test(rails, devices_that_hear_nothing_try_the_rest)
{
    wire('a')->mute = wire('b')->mute = true;
    run("ab", "ba", 2, sum_over_all_links);
    expect_shares("ab", "");
}

Test(rails, a_host_with_one_device_finds_its_match)
{
    run("b", "ab", 1, sum_over_all_links);
    run("cb", "b", 1, sum_over_all_links);
    expect_shares("b", "ac");
}

Test(rails, one_rank_may_ask_for_several_queue_pairs)
{
    queue_pairs = "3";
    run("A", "A", 3, sum_over_all_links);
    run("AB", "AB", 6, sum_over_all_links);
}

static void let_a_probe_leave_late(const struct rank *rank)
{
    require_ok(xylem_barrier(rank->comm, NULL));
    if (rank->number == 1) {
        watch_links_come_up(rank->comm);
        usleep(20 * WAIT_MICROSECONDS);
        wire('b')->held = false;
    }
    watch_links_come_up(rank->comm);
    meet_all_ranks();
}

Test(rails, a_probe_still_leaves_after_its_sender_has_all_its_links)
{
    wire('b')->held = true;
    run("AB", "AB", 2, let_a_probe_leave_late);
}

Test(rails, a_slow_device_holds_nothing_up)
{
    wire('a')->slow = true;
    run("AB", "AB", 2, sum_over_all_links);
    cr_expect_lt(wire('a')->bytes, 4096);
}

Test(rails, a_device_that_is_down_is_named_and_left_out, .init = cr_redirect_stderr)
{
    char warnings[1024] = "";
    wire('a')->unready = true;
    run("AB", "AB", 1, sum_over_all_links);
    fflush(stderr);
    fclose(stderr);
    cr_expect(fread(warnings, 1, sizeof warnings - 1, cr_get_redirected_stderr()) > 0);
    cr_expect(strstr(warnings, "without the link from hostile-A to its hostile-A, which failed"), "%s",
              warnings);
    expect_shares("b", "a");
}

static void sum_after_a_refusal(const struct rank *rank)
{
    require(xylem_wait(NULL) == XYLEM_ERR_ARGUMENT);
    sum_over_all_links(rank);
    require(strcmp(xylem_last_error(), "xylem_wait: request is null") == 0);
}

Test(rails, a_link_that_is_done_without_leaves_the_last_error_alone, .init = cr_redirect_stderr)
{
    wire('a')->unready = true;
    run("AB", "AB", 1, sum_after_a_refusal);
}

static void fail_to_connect(const struct rank *rank)
{
    require(sum(rank->comm, 1) == XYLEM_ERR_TRANSPORT);
    require(strstr(xylem_last_error(), "no pair of devices works") && strstr(xylem_last_error(), "hostile-"));
}

Test(rails, hosts_with_no_wire_between_them_fail_with_the_cause)
{
    run("ab", "cd", 0, fail_to_connect);
}

static void lose_a_wire_and_shrink(const struct rank *rank)
{
    await_links(rank->comm);
    wire('b')->cut = true;
    require(sum(rank->comm, COUNT) == XYLEM_ERR_TRANSPORT);
    require(strstr(xylem_last_error(), "from hostile-B to its hostile-B"));
    xylem_comm *survivors;
    require_ok(xylem_comm_shrink(rank->comm, &survivors));
    require(xylem_comm_size(survivors) == 2);
    require_ok(sum(survivors, COUNT));
    require(links_of(survivors) == 1);
    meet_all_ranks();
    require_ok(xylem_comm_destroy(survivors));
}

Test(rails, a_dead_link_is_named_and_a_shrink_goes_on_over_the_other)
{
    run("AB", "AB", 2, lose_a_wire_and_shrink);
}

static void send_small_messages(const struct rank *rank)
{
    await_links(rank->comm);
    wire('a')->bytes = 0;
    meet_all_ranks();
    for (int i = 0; i < 10; i++)
        require_ok(sum(rank->comm, 16));
}

static void place_device(const char *sysfs, char letter, unsigned node, bool present)
{
    char folder[64], path[96];
    snprintf(folder, sizeof folder, "%s/%c", sysfs, letter);
    snprintf(path, sizeof path, "%s/numa_node", folder);
    if (!present) {
        cr_assert(unlink(path) == 0 && rmdir(folder) == 0);
        return;
    }
    FILE *file = mkdir(folder, S_IRWXU) == 0 ? fopen(path, "we") : NULL;
    cr_assert(file && fprintf(file, "%u\n", node) > 0 && fclose(file) == 0);
}

Test(rails, small_messages_take_the_device_on_this_numa_node)
{
    unsigned processor, node;
    cpu_set_t here;
    cr_assert(syscall(SYS_getcpu, &processor, &node, NULL) == 0);
    CPU_ZERO(&here);
    CPU_SET(processor, &here);
    cr_assert(sched_setaffinity(0, sizeof here, &here) == 0);
    char sysfs[] = "/tmp/xylem-sysfs-XXXXXX";
    cr_assert(mkdtemp(sysfs) && setenv("HOSTILE_SYSFS", sysfs, 1) == 0);
    place_device(sysfs, 'A', node + 1, true);
    place_device(sysfs, 'B', node, true);
    run("AB", "AB", 2, send_small_messages);
    place_device(sysfs, 'A', 0, false);
    place_device(sysfs, 'B', 0, false);
    rmdir(sysfs);
    cr_expect_eq(wire('a')->bytes, 0);
}
