/* Writes the check's report as one JSON object. It holds no command line, and only the variables listed. */
#include "../../common/json_writer.h"
#include "check.h"
#include "variables.h"

#include <math.h>

#define NANOSECONDS_PER_SECOND 1e9

static void put_settings(void)
{
    open_object("settings");
    for (const char *const *name = reported_variables; *name; name++) {
        struct value shown;
        copy_without_secrets(shown.text, sizeof shown.text, variable(*name).text);
        put_text(*name, shown.text);
    }
    put_text("XYLEM_TOKEN", variable("XYLEM_TOKEN").text[0] ? "(hidden)" : NULL);
    close_object();
}

static void put_link(const struct device_record *device)
{
    static const char *const states[] = {"untried", "unaffordable", "dead", "works"};
    bool works = device->state == LINK_WORKS;

    open_object("link");
    put_text("state", states[device->state]);
    put_number("peer", device->state == LINK_UNTRIED ? NAN : (double)device->peer);
    put_text("peer_device", device->peer_device);
    put_number("gbit_per_s", works ? device->bandwidth * GIGABITS_PER_BYTE : NAN);
    put_number("latency_us", works ? device->latency * MICROSECONDS_PER_SECOND : NAN);
    put_text("cause", device->cause);
    close_object();
}

static void put_registration(const struct device_record *device)
{
    open_object("registration");
    for (int i = 0; i < TIMED_MEMORIES; i++) {
        open_object(memory_names[timed_memories[i]][0]);
        put_number("fixed_us", device->registration[i].seconds * MICROSECONDS_PER_SECOND);
        put_number("ns_per_byte", device->registration[i].seconds_per_byte * NANOSECONDS_PER_SECOND);
        close_object();
    }
    close_object();
}

static void put_device(const struct device_record *device)
{
    open_object(NULL);
    put_number("rank", device->rank);
    put_text("transport", device->transport);
    put_text("name", device->name);
    put_text("driver", device->driver);
    put_text("driver_version", device->driver_version);
    put_text("firmware", device->firmware);
    put_number("claimed_gbit_per_s", device->claimed_bandwidth * GIGABITS_PER_BYTE);
    put_number("claimed_latency_us", device->claimed_latency * MICROSECONDS_PER_SECOND);
    put_link(device);
    put_registration(device);
    close_object();
}

static void put_host(const struct host_record *host)
{
    open_object(NULL);
    put_number("rank", host->rank);
    put_text("host", host->name);
    put_text("version", host->version);
    put_text("kernel", host->kernel);
    put_text("machine", host->machine);
    put_text("transports", host->transports);
    put_number("rdma_ports", host->rdma_ports);
    put_number("locked_memory_bytes", host->lockable_bytes);
    put_text("huge_pages", host->huge_pages);
    put_text("shmem_huge_pages", host->shared_huge_pages);
    put_number("copy_ns_per_byte", host->copy_seconds_per_byte * NANOSECONDS_PER_SECOND);
    close_object();
}

static void put_result(const struct result *result)
{
    open_object(NULL);
    put_text("collective", result->collective->name);
    put_text("memory", memory_names[result->memory][0]);
    put_truth("in_place", result->placement == IN_PLACE);
    put_number("size", (double)result->bytes);
    put_text("algorithm", result->algorithm);
    put_number("time_us", result->microseconds);
    put_number("wrong", (double)result->wrong);
    close_object();
}

static void put_finding(const struct check *check, const struct finding *finding)
{
    open_object(NULL);
    put_text("severity", severity_names[finding->severity]);
    put_text("subject", finding->subject);
    put_number("rank", finding->rank);
    put_text("host", host_of(check, finding->rank));
    put_text("text", finding->text);
    put_text("remedy", finding->remedy);
    close_object();
}

static void put_lists(const struct check *check)
{
    open_array("findings");
    for (size_t i = 0; i < check->finding_count; i++)
        put_finding(check, &check->findings[i]);
    close_array();
    open_array("hosts");
    for (size_t i = 0; i < check->host_count; i++)
        put_host(&check->hosts[i]);
    close_array();
    open_array("devices");
    for (size_t i = 0; i < check->device_count; i++)
        put_device(&check->devices[i]);
    close_array();
    open_array("results");
    for (size_t i = 0; i < check->result_count; i++)
        put_result(&check->results[i]);
    close_array();
}

void write_report(FILE *to, const struct check *check)
{
    start_json(to);
    put_text("version", xylem_version());
    put_text("verdict", verdict_names[gravest(check->findings, check->finding_count)]);
    put_number("written_by", check->rank);
    put_number("ranks", check->bench.ranks > 0 ? (double)check->bench.ranks : NAN);
    put_number("budget_seconds", check->options.seconds);
    put_number("seconds", seconds_since(check->start));
    put_settings();
    put_lists(check);
    finish_json();
}
