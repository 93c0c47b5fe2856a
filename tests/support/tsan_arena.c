/* Lets Criterion run under ThreadSanitizer on x86-64.
 *
 * Criterion maps its arenas at 0x2000'0000'0000 + 16 MiB * rand_r(), nearly all of which is the sanitizer's
 * shadow memory. This rand_r, which only ThreadSanitizer builds link, steers them into the range kept for the
 * program, below where the kernel loads it. No test may use rand_r for its data. */
#include <stdlib.h>

enum {
    FIRST_SLOT = 0x350000, /* gives 0x5500'0000'0000 */
    SLOTS = 0x5000
};

int rand_r(unsigned *seed)
{
    return FIRST_SLOT + (int)(++*seed % SLOTS);
}
