/* One rank's memory, holding symbols. */
#include "memory.h"

#include <stdlib.h>
#include <string.h>

static void insert(struct memory *memory, size_t at, struct run run)
{
    if (memory->count == memory->capacity) {
        memory->capacity = 2 * memory->capacity + 16;
        memory->runs = reallocarray(memory->runs, memory->capacity, sizeof run);
    }
    if (!memory->runs)
        abort();
    memmove(&memory->runs[at + 1], &memory->runs[at], (memory->count++ - at) * sizeof run);
    memory->runs[at] = run;
}

static void split(struct memory *memory, size_t at, uint64_t address)
{
    struct run rest = memory->runs[at];
    rest.value.index += address - rest.start;
    rest.start = address;
    insert(memory, at + 1, rest);
}

static size_t find(const struct memory *memory, uint64_t address)
{
    size_t low = 0;
    for (size_t left = memory->count; left > 1; left -= left / 2)
        low += memory->runs[low + left / 2].start <= address ? left / 2 : 0;
    return low;
}

static size_t start_run_at(struct memory *memory, uint64_t address)
{
    size_t at = find(memory, address);
    if (memory->runs[at].start < address)
        split(memory, at++, address);
    return at;
}

struct run *memory_run(struct memory *memory, uint64_t address, uint64_t *count)
{
    if (memory->count == 0)
        insert(memory, 0, (struct run){.used_by = NO_SLICE, .written_by = NO_SLICE});
    size_t at = start_run_at(memory, address);
    if (at + 1 == memory->count || memory->runs[at + 1].start > address + *count)
        split(memory, at, address + *count);
    *count = memory->runs[at + 1].start - address;
    return &memory->runs[at];
}

void memory_join_runs(struct memory *memory, uint64_t address, uint64_t count)
{
    if (count == 0 || memory->count == 0 || find(memory, address) == find(memory, address + count - 1))
        return;
    size_t kept = start_run_at(memory, address), next = kept + 1;
    start_run_at(memory, address + count);
    struct run *runs = memory->runs;
    for (; runs[next].start < address + count; next++)
        if (runs[next].used_by != runs[kept].used_by || runs[next].written_by != runs[kept].written_by)
            runs[++kept] = runs[next];
    memmove(&runs[kept + 1], &runs[next], (memory->count - next) * sizeof *runs);
    memory->count -= next - kept - 1;
}

uint64_t memory_digest(struct memory *memory, uint64_t address, uint64_t count)
{
    uint64_t digest = 0;
    for (uint64_t done = 0; done < count;) {
        uint64_t length = count - done;
        const struct value *value = &memory_run(memory, address + done, &length)->value;
        /* The second factor telescopes, so cutting a run in two changes nothing. */
        digest += (value->expression + value->index - done) * (scramble(done + length) - scramble(done));
        done += length;
    }
    return digest;
}
