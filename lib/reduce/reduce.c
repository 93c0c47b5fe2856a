/* Picks the fastest instruction set of this CPU, and calls its kernels in the default floating-point mode. */
#include "reduce/float_mode.h"
#include "reduce/kernels.h"

const struct instruction_set *const instruction_sets[] = {
#if defined(__x86_64__)
    &avx512_instructions,
    &avx2_instructions,
#elif defined(__AARCH64EL__)
    &neon_instructions,
#endif
    &scalar_instructions,
    NULL,
};

/* Written once, while the library loads, so that a call needs no check. */
static const struct instruction_set *fastest = &scalar_instructions;

__attribute__((constructor)) static void choose_instruction_set(void)
{
    for (const struct instruction_set *const *set = instruction_sets; *set; set++) {
        if ((*set)->available()) {
            fastest = *set;
            return;
        }
    }
}

SPECIALIZED void call_kernel(const struct instruction_set *set, const struct reduction *job)
{
    reduce_kernel *kernel = set->kernels[job->type][job->op];
    size_t bytes = job->count * type_bytes(job->type);

    /* Integer averages count as floating point, because vector units divide nothing else. */
    if (!type_is_float(job->type) && job->op != XYLEM_AVG) {
        kernel(job, bytes);
        return;
    }
    float_mode callers;
    float_mode_enter(&callers);
    kernel(job, bytes);
    float_mode_leave(&callers);
}

void reduce(const struct reduction *job)
{
    call_kernel(fastest, job);
}

void reduce_with(const struct instruction_set *set, const struct reduction *job)
{
    call_kernel(set, job);
}

void sum_widely(const struct wide_sum *job)
{
    float_mode callers;
    float_mode_enter(&callers);
    fastest->sum_widely(job, 0);
    float_mode_leave(&callers);
}

void copy_streaming(void *out, const void *in, size_t bytes)
{
    fastest->copy(out, in, bytes, true);
}

void copy_by_vectors(void *out, const void *in, size_t bytes)
{
    fastest->copy(out, in, bytes, false);
}

const char *reduce_instruction_set(void)
{
    return fastest->name;
}
