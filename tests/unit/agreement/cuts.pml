/* A model of how a leader draws up its proposal, in lib/control/agreement.c and cuts.c. The proposal holds no
 * pair with a cut and is still a quorum, and a single cut among ranks that all vote costs just one of them.
 *
 * Ranks vote, report any cuts, die or are given up on, in any order. In agreement.pml every decision is some
 * leader's proposal, so the same holds for decisions.
 *
 * Define RANKS (4 at most). Each FLAW_* takes one rule away, and must make the check fail. */

#define HAS(set, rank) ((set) >> (rank) & 1)
#define COUNT(set) (HAS(set, 0) + HAS(set, 1) + HAS(set, 2) + HAS(set, 3))
#define EVERYONE ((1 << RANKS) - 1)
#define QUORUM(set) \
    (2 * COUNT(set) > RANKS || (2 * COUNT(set) == RANKS && HAS(set, 0)) || ((set) | dead) == EVERYONE)

byte voted, checking, given_up, dead, proposal;
byte cuts[4]; /* the ranks that each has reported */

#define REPORTERS(rank) \
    (HAS(cuts[0], rank) | HAS(cuts[1], rank) << 1 | HAS(cuts[2], rank) << 2 | HAS(cuts[3], rank) << 3)
#define ENDS(rank) (cuts[rank] | REPORTERS(rank))
#define HAS_ONE_CUT (COUNT(ENDS(0)) + COUNT(ENDS(1)) + COUNT(ENDS(2)) + COUNT(ENDS(3)) == 2)
#define REACHES_ALL(rank) (!HAS(proposal, rank) || (cuts[rank] & proposal) == 0)

#ifdef FLAW_CHECKS_ARE_NOT_AWAITED
#define SETTLED (voted | given_up)
#else
#define SETTLED (voted & ~checking | given_up)
#endif

#ifdef FLAW_ONLY_THE_WORST_IS_LEFT_OUT
#define MOST_LEFT_OUT 1
#else
#define MOST_LEFT_OUT RANKS
#endif

#ifdef FLAW_QUORUM_COUNTS_THOSE_LEFT_OUT
#define COUNTED (voted & ~given_up)
#else
#define COUNTED kept
#endif

#define SPARES_REPORTER 0
#define SPARES_LOWER 1
#ifdef FLAW_TIES_ALWAYS_SPARE_THE_REPORTER
#define LAST_TIE SPARES_REPORTER
#else
#define LAST_TIE SPARES_LOWER
#endif

#define GUILT(rank) \
    (HAS(kept, rank) * (RANKS * (COUNT(cuts[rank] & kept) + COUNT(REPORTERS(rank) & kept)) + \
                        (tie == SPARES_REPORTER) * COUNT(REPORTERS(rank) & kept)))

inline separate() {
    kept = voted & ~given_up;
    for (turn : 1 .. MOST_LEFT_OUT) {
        worst = 0;
        for (rank : 1 .. RANKS - 1) { worst = (GUILT(rank) >= GUILT(worst) -> rank : worst) }
        kept = (GUILT(worst) > 0 -> kept & ~(1 << worst) : kept)
    }
}

active [RANKS] proctype voter() {
    if
    :: d_step { voted = voted | 1 << _pid; checking = checking | 1 << _pid }
       atomic {
           byte found;
           select(found : 0 .. EVERYONE);
           cuts[_pid] = found & ~(1 << _pid); checking = checking & ~(1 << _pid); found = 0
       }
    :: given_up = given_up | 1 << _pid
    :: d_step { given_up = given_up | 1 << _pid; dead = dead | 1 << _pid }
    fi
}

active proctype leader() {
    byte tie, kept, turn, rank, worst;
    d_step {
        SETTLED == EVERYONE;
        for (tie : SPARES_REPORTER .. LAST_TIE) {
            separate();
            proposal = (proposal == 0 && QUORUM(COUNTED) -> kept : proposal)
        }
        kept = 0; worst = 0
    }
    timeout;
    assert(REACHES_ALL(0) && REACHES_ALL(1) && REACHES_ALL(2) && REACHES_ALL(3));
    assert(proposal == 0 || QUORUM(proposal));
    assert(voted != EVERYONE || !HAS_ONE_CUT || COUNT(proposal) == RANKS - 1)
}
