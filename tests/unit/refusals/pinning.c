/* Pinning with a device that has room for little, or takes some memory only for reading. */
#include "../core/status.h"
#include "memory/lock_limit.h"
#include "memory/region.h"

#include <pthread.h>
#include <semaphore.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    BYTES = 4096
};

static uint8_t memory[BYTES];
static unsigned room, attempts, warnings;
static bool is_read_only;

static xylem_status register_memory(xylem_device *device, void *start, size_t bytes, bool writable,
                                    xylem_region **region, xylem_remote *remote)
{
    (void)device, (void)bytes;
    attempts++;
    if (room == 0 || (writable && is_read_only))
        return fail(XYLEM_ERR_RESOURCE, "the adapter is full");
    room--;
    *region = start;
    *remote = (xylem_remote){.address = (uintptr_t)start};
    return XYLEM_OK;
}

static void deregister_memory(xylem_device *device, xylem_region *region)
{
    (void)device, (void)region;
    room++;
}

static const xylem_transport transport = {.register_memory = register_memory,
                                          .deregister_memory = deregister_memory};
static struct device adapter = {.transport = &transport, .info.pins = true};
static struct region first = {.base = memory, .bytes = BYTES, .kind = REGION_USER},
                     second = {.base = memory, .bytes = BYTES, .kind = REGION_USER},
                     slots = {.base = memory, .bytes = BYTES, .kind = REGION_LIBRARY};

static void count_warning(void *context, xylem_log_level level, const char *text)
{
    (void)context;
    warnings += level == XYLEM_LOG_WARN && strstr(text, "the adapter is full") && strstr(text, "slower");
}

static void watch_the_log(void)
{
    if (locked_memory_limit() < 4 << 20)
        cr_skip_test("the locked-memory limit would refuse before the device does");
    xylem_log_to(count_warning, NULL);
}

static void unpin(void)
{
    device_unpin_all(&adapter);
}

TestSuite(pinning, .init = watch_the_log, .fini = unpin);

static bool pin(struct region *region, bool as_target)
{
    struct pinned pinned;
    return region_pin(region, &adapter, memory, as_target, &pinned, &(uint64_t){0});
}

Test(pinning, refused_memory_is_staged_with_one_warning_and_not_tried_again_at_once)
{
    cr_assert(!pin(&first, false) && !pin(&second, false));
    cr_assert_eq(warnings, 1);
    attempts = 0;
    cr_assert(!pin(&first, false) && attempts == 0);
}

Test(pinning, refused_memory_is_pinned_as_soon_as_other_memory_makes_room)
{
    room = 1;
    cr_assert(pin(&first, true) && !pin(&second, true));
    region_unpin_all(&first);
    cr_assert(pin(&second, true));
}

Test(pinning, refused_memory_is_pinned_in_time_when_room_comes_from_elsewhere, .timeout = 60)
{
    cr_assert_not(pin(&first, true));
    room = 1;
    while (!pin(&first, true))
        usleep(10000);
}

Test(pinning, the_librarys_own_memory_is_tried_every_time)
{
    cr_assert_not(pin(&slots, true));
    room = 1;
    cr_assert(pin(&slots, true));
}

Test(pinning, a_refused_buffer_of_one_call_gives_that_warning_too)
{
    first.kind = REGION_CALL;
    first.is_worth_pinning = true;
    cr_assert(!pin(&first, false) && warnings == 1);
}

Test(pinning, a_child_leaves_its_parents_registration_alone)
{
    room = 1;
    cr_assert(pin(&first, true));
    pid_t child = fork();
    if (child == 0) {
        region_unpin_all(&first);
        _exit((int)room);
    }
    int status = -1;
    cr_assert(waitpid(child, &status, 0) == child && status == 0);
    region_unpin_all(&first);
    cr_assert_eq(room, 1);
}

Test(pinning, read_only_memory_serves_as_a_source_and_not_as_a_target)
{
    room = 1;
    is_read_only = true;
    cr_assert(!pin(&first, true) && pin(&first, false));
    cr_assert_eq(warnings, 0);
}

Test(pinning, the_librarys_own_memory_displaces_the_callers_idle_memory_alone)
{
    room = 2;
    cr_assert(pin(&first, true) && pin(&second, true));
    first.leases = 1;
    cr_assert(pin(&slots, true));
    attempts = 0;
    cr_assert(pin(&first, true) && attempts == 0);
    cr_assert_not(pin(&second, true));
}

Test(pinning, the_librarys_own_memory_fails_with_the_cause_if_nothing_is_idle)
{
    room = 1;
    first.leases = 1;
    cr_assert(pin(&first, true) && !pin(&slots, true));
    cr_assert_not_null(strstr(error_latest(), "the adapter is full"));
}

static sem_t has_entered, may_leave;

static void stall(void)
{
    sem_post(&has_entered);
    sem_wait(&may_leave);
}

static xylem_status register_slowly(xylem_device *device, void *start, size_t bytes, bool writable,
                                    xylem_region **region, xylem_remote *remote)
{
    stall();
    return register_memory(device, start, bytes, writable, region, remote);
}

static void deregister_slowly(xylem_device *device, xylem_region *region)
{
    stall();
    deregister_memory(device, region);
}

static void *pin_and_unpin_slowly(void *region)
{
    static const xylem_transport slow = {.register_memory = register_slowly,
                                         .deregister_memory = deregister_slowly};
    struct device device = {.transport = &slow, .info.pins = true};
    bool was_pinned = region_pin(region, &device, memory, true, &(struct pinned){0}, &(uint64_t){0});
    region_unpin_all(region);
    return was_pinned ? region : NULL;
}

Test(pinning, a_registration_that_is_being_made_or_undone_holds_up_no_other, .timeout = 60)
{
    room = 2;
    pthread_t thread;
    cr_assert(sem_init(&has_entered, 0, 0) == 0 && sem_init(&may_leave, 0, 0) == 0);
    cr_assert_eq(pthread_create(&thread, NULL, pin_and_unpin_slowly, &first), 0);
    for (int stalls = 0; stalls < 2; stalls++) {
        sem_wait(&has_entered);
        cr_assert(pin(&second, true));
        region_unpin_all(&second);
        sem_post(&may_leave);
    }
    void *pinned;
    cr_assert(pthread_join(thread, &pinned) == 0 && pinned == &first);
}

Test(pinning, a_calls_buffer_is_pinned_only_if_the_call_says_so_and_by_two_devices_at_most)
{
    struct device others[] = {adapter, adapter};
    room = 3;
    first.kind = REGION_CALL;
    cr_assert(!pin(&first, true) && attempts == 0);
    first.is_worth_pinning = true;
    cr_assert(pin(&first, true));
    for (size_t i = 0; i < 2; i++)
        cr_assert_eq(region_pin(&first, &others[i], memory, true, &(struct pinned){0}, &(uint64_t){0}),
                     i == 0);
    region_unpin_all(&first);
}
