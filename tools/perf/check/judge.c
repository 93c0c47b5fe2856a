/* Turns results and measurements into findings, each with its remedy. */
#include "devices.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

/* A claim leaves out headers, and for TCP it is only typical, so only a wide gap counts. */
static const double least_share_of_rate = 1.0 / 3, most_times_latency = 10;
static const double ample_lockable_bytes = 0x1p30;
static const double dearer_registration = 2;

static const char report_a_bug[] = "do not train on this set-up; try another XYLEM_TRANSPORT to narrow it "
                                   "down, and attach the report of -J to a bug";
static const char raise_the_limit[] =
    "run `ulimit -l unlimited`, after allowing it in /etc/security/limits.conf; in Docker, pass `--ulimit "
    "memlock=-1`; under Slurm, give slurmd LimitMEMLOCK=infinity";

static void judge_wrong_elements(const struct check *check)
{
    const struct result *first = NULL;
    size_t cases = 0;

    for (size_t i = 0; i < check->result_count; i++) {
        if (check->results[i].wrong && cases++ == 0)
            first = &check->results[i];
    }
    if (first && check->rank == 0)
        add_finding(
            SEVERITY_FAILURE, "wrong-result", report_a_bug,
            "%zu of %zu cases gave wrong results, the first on rank %d (%s): %s of %s, %s, on %s memory",
            cases, check->result_count, first->first_wrong_rank, host_of(check, first->first_wrong_rank),
            first->collective->name, phrase_bytes(first->bytes).text,
            first->placement == IN_PLACE ? "in place" : "out of place", memory_names[first->memory][0]);
    /* A faulty library may have lost the counts too. */
    if (!first && check->bench.wrong_here > 0)
        add_finding(SEVERITY_FAILURE, "wrong-result", report_a_bug, "%" PRIu64 " elements were wrong",
                    check->bench.wrong_here);
}

void judge_results(const struct check *check)
{
    judge_wrong_elements(check);
    if (check->bench.ranks == 1)
        add_finding(SEVERITY_NOTE, "unchecked", "start the check as you start a job, on two hosts or more",
                    "with one rank, no data left this process, and no link was timed");
    else if (check->survey.host_count == 1 && check->rank == 0)
        add_finding(SEVERITY_NOTE, "unchecked", "start the check on two hosts or more",
                    "on one host, the collectives used no network, and no link was timed");
}

static void judge_speed(const struct device_record *device, const char *link)
{
    if (device->bandwidth < least_share_of_rate * device->claimed_bandwidth)
        add_finding(SEVERITY_WARNING, "slow-link",
                    device->pins
                        ? "on idle hosts, check both ends' PCIe width and MTU with `xylem-info`, the "
                          "cable's error counters, and the switch's flow control"
                        : "on idle hosts, compare with iperf3, and check the MTU and any rate limit",
                    "%s carries %s, and claims %s", link, phrase_rate(device->bandwidth).text,
                    phrase_rate(device->claimed_bandwidth).text);
    if (device->latency > most_times_latency * device->claimed_latency)
        add_finding(SEVERITY_WARNING, "late-link",
                    "give each rank a processor of its own near its adapter, and look for other traffic",
                    "%s has a latency of %s, and claims %s", link, phrase_seconds(device->latency).text,
                    phrase_seconds(device->claimed_latency).text);
}

/* The host's working adapters are all of another kind, as they are beside a board's management ports. */
static bool is_bystander(const struct check *check, const struct device_record *dead)
{
    bool any_works = false;
    for (const struct device_record *each = check->devices; each < check->devices + check->device_count;
         each++) {
        if (each->state != LINK_WORKS || !each->pins)
            continue;
        if (each->place == dead->place && each->claimed_bandwidth <= dead->claimed_bandwidth)
            return false;
        any_works = true;
    }
    return any_works;
}

static void judge_link(const struct check *check, const struct device_record *device)
{
    char link[CAUSE_BYTES] = "";
    const char *cause = device->cause[0] ? device->cause : "the other end failed";

    text_append(link, sizeof link, "the link from %s to %s of rank %d (%s)", device->name,
                device->peer_device, device->peer, host_of(check, device->peer));
    if (device->state == LINK_WORKS)
        judge_speed(device, link);
    else if (device->state == LINK_DEAD && is_bystander(check, device))
        add_finding(
            SEVERITY_WARNING, "dead-device",
            "if it is a management port, name the others in XYLEM_DEVICES, which also starts jobs sooner",
            "%s reaches no neighbour, and jobs do without it; %s failed: %s", device->name, link, cause);
    else if (device->state == LINK_DEAD)
        add_finding(SEVERITY_FAILURE, "dead-device",
                    "check its cable, switch port, address and firewall, and those of the neighbours; if it "
                    "is meant to lead elsewhere, name the others in XYLEM_DEVICES",
                    "%s reaches no neighbour; %s failed, as a job of two: %s", device->name, link, cause);
    else if (device->state == LINK_UNAFFORDABLE)
        add_finding(SEVERITY_WARNING, "unchecked", "raise the limit that this names, on both hosts",
                    "%s could not be timed: %s", link, cause);
    else if (check->survey.host_count > 1)
        add_finding(
            SEVERITY_WARNING, "unchecked", "run `xylem-info` on the other hosts, to see why they have none",
            "%s was not timed, since no neighbour has a device of %s", device->name, device->transport);
}

static void judge_registration(const struct host_record *host, const struct device_record *device)
{
    double plain = device->registration[0].seconds_per_byte,
           allocated = device->registration[1].seconds_per_byte;
    bool has_small_pages =
        strcmp(host->shared_huge_pages, "never") == 0 || strcmp(host->shared_huge_pages, "deny") == 0;

    if (isnan(plain + allocated))
        add_finding(SEVERITY_WARNING, "registration", raise_the_limit, "%s refused to register memory",
                    device->name);
    else if (device->pins && has_small_pages &&
             allocated > fmin(dearer_registration * plain, host->copy_seconds_per_byte))
        add_finding(
            SEVERITY_NOTE, "huge-pages",
            "as root, write within_size to /sys/kernel/mm/transparent_hugepage/shmem_enabled",
            "memory from xylem_mem_alloc is slow to register; it is a memfd, which gets no huge pages "
            "while shmem_enabled is %s",
            host->shared_huge_pages);
}

void judge_host(const struct check *check)
{
    const struct host_record *host = &check->hosts[0];
    bool pins = false, uses_tcp = false;

    for (const struct device_record *each = check->devices; each < check->devices + check->device_count;
         each++) {
        judge_link(check, each);
        judge_registration(host, each);
        pins |= each->pins;
        uses_tcp |= is_tcp(each) && strstr(host->transports, each->transport);
    }
    if (check->device_count == 0 && check->survey.host_count > 1)
        add_finding(SEVERITY_WARNING, "unchecked", "run `xylem-info` on this host",
                    "no network device could be opened, so no link of this host was timed");
    if (uses_tcp && host->rdma_ports > 0)
        add_finding(
            SEVERITY_WARNING, "tcp-fallback",
            "unset XYLEM_TRANSPORT and XYLEM_PROVIDER if they ask for TCP; otherwise `xylem-info` on each "
            "host says why its adapters are not used",
            "the job runs over TCP, although this host has RDMA devices");
    if ((pins || host->rdma_ports > 0) && host->lockable_bytes < ample_lockable_bytes)
        add_finding(SEVERITY_WARNING, "locked-memory", raise_the_limit,
                    "only %s of memory can be locked, so larger buffers are copied and not sent in place",
                    phrase_bytes((uint64_t)host->lockable_bytes).text);
}
