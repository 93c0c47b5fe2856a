/* What the agreement on survivors makes of an outage that ends while it is under way. */
#include "control/agreement.h"

#include <criterion/criterion.h>
#include <string.h>

enum {
    TRIO = 3,
    MOST_LETTERS = 4096,
    TICKS_IN_A_SECOND = 20
};

/* Three ranks whose messages wait until the way between sender and receiver is open. */
struct post {
    struct letter {
        int from, to;
        size_t bytes; /* 0 once it is delivered */
        _Alignas(struct agreement_message) uint8_t body[sizeof(struct agreement_message) + 16];
    } letters[MOST_LETTERS];
    int count;
};

static struct post post;

static void post_letter(void *sender, int to, const void *message, size_t bytes)
{
    cr_assert(post.count < MOST_LETTERS && bytes <= sizeof post.letters->body);
    post.letters[post.count] = (struct letter){.from = *(int *)sender, .to = to, .bytes = bytes};
    memcpy(post.letters[post.count++].body, message, bytes);
}

Test(agreement, an_outage_that_ends_unevenly_costs_the_majority_nobody)
{
    /* Rank 0 is cut off, and is back in touch with rank 1 just before a silence ends, and with rank 2 just
     * after. */
    static const double opens_at[TRIO][TRIO] = {{0, 2.8, 3.6}, {2.8, 0, 0}, {3.6, 0, 0}};
    int ranks[TRIO] = {0, 1, 2};
    struct agreement *agreements[TRIO];
    enum agreement_outcome outcomes[TRIO];
    for (int rank = 0; rank < TRIO; rank++) {
        agreements[rank] =
            agreement_create((struct agreement_setup){rank, TRIO, 3, 3, post_letter, &ranks[rank]});
        agreement_join(agreements[rank], 0);
    }
    for (int tick = 0; tick < 5 * TICKS_IN_A_SECOND; tick++) {
        double now = (double)tick / TICKS_IN_A_SECOND, due;
        for (int rank = 0; rank < TRIO; rank++)
            outcomes[rank] = agreement_advance(agreements[rank], now, &due);
        for (struct letter *letter = post.letters; letter < post.letters + post.count; letter++) {
            if (letter->bytes && now >= opens_at[letter->from][letter->to]) {
                agreement_receive(agreements[letter->to], letter->from, letter->body, letter->bytes, now);
                letter->bytes = 0;
            }
        }
    }
    for (int rank = 0; rank < TRIO; rank++) {
        cr_expect(outcomes[rank] == AGREEMENT_SURVIVED, "rank %d has outcome %d", rank, outcomes[rank]);
        agreement_destroy(agreements[rank]);
    }
}
