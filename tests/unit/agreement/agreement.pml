/* A model of lib/control/agreement.c: ranks that are alive together never hold different decisions.
 *
 * Any rank may begin a ballot at any time, which covers every false suspicion. A request stays on offer for
 * ever, also after its sender has crashed, and nobody has to take it or have its answer heard, which covers
 * every delay and partition. Each ballot that inherits no value proposes one of its own.
 *
 * Relays only carry requests and votes, so they are part of that delay. But a rank that counts a promise takes
 * over the value that comes with it, even one of a ballot below its own promise. That is hearsay here.
 *
 * Define RANKS (4 at most) and BALLOTS. Each FLAW_* takes one rule away, and must make the check fail. */

#define HAS(set, rank) ((set) >> (rank) & 1)
#define COUNT(set) (HAS(set, 0) + HAS(set, 1) + HAS(set, 2) + HAS(set, 3))
#define EVERYONE ((1 << RANKS) - 1)

#ifdef FLAW_ANY_HALF
#define HALF(set) (2 * COUNT(set) == RANKS)
#else
#define HALF(set) (2 * COUNT(set) == RANKS && HAS(set, 0))
#endif
#define QUORUM(set, dead) (2 * COUNT(set) > RANKS || HALF(set) || ((set) | (dead)) == EVERYONE)

#ifdef FLAW_SILENCE_IS_DEATH
#define PROVABLE(dead) (!HAS(dead, leader))
#else
#define PROVABLE(dead) (((dead) & ~crashed) == 0)
#endif

#ifdef FLAW_DEATHS_DO_NOT_RANK
#define NUMBER (_pid + 1)
#else
#define NUMBER (COUNT(dead) * BALLOTS + _pid + 1)
#endif

#ifdef FLAW_STALE_DECISION
#define MAY_LEARN(rank) true
#else
#define MAY_LEARN(rank) (promised[rank] <= number)
#endif

#ifdef FLAW_HEARSAY_IS_A_VOTE
#define HEARSAY_VOTE(rank) (phase == accepting -> 1 << rank : 0)
#else
#define HEARSAY_VOTE(rank) 0
#endif

#define ALIVE(rank) ((rank) < RANKS && !HAS(crashed, rank))
#define FOR_ANY_RANK(step) :: step(0) :: step(1) :: step(2) :: step(3)

mtype = { idle, preparing, accepting, chosen };

byte crashed;
byte promised[4], accepted[4], value[4], decision[4];

#define AGREES(rank) (decision[rank] == 0 || decision[rank] == proposal)

inline take_value(rank) {
    assert(AGREES(rank));
    accepted[rank] = number;
    value[rank] = proposal
}

inline accept_value(rank) {
    promised[rank] = number;
    take_value(rank)
}

inline promise(rank) {
    promised[rank] = number;
    votes = votes | 1 << rank;
    if
    :: accepted[rank] > inherited -> inherited = accepted[rank]; proposal = value[rank]
    :: else
    fi
}

inline decide(rank) {
    assert(AGREES(0) && AGREES(1) && AGREES(2) && AGREES(3));
    accept_value(rank);
    decision[rank] = proposal
}

#define PREPARE_IS_ANSWERED(rank) \
    d_step { phase == preparing && ALIVE(rank) && promised[rank] < number -> promise(rank) }

#define PROMISE_GOES_UNHEARD(rank) \
    d_step { phase != idle && ALIVE(rank) && promised[rank] < number -> promised[rank] = number }

/* A vote that is heard only adds to what the leader may do, so none of these need be lost. */
#define ACCEPT_ARRIVES(rank) \
    d_step { (phase == accepting || phase == chosen) && ALIVE(rank) && promised[rank] <= number -> \
             accept_value(rank); votes = (phase == accepting -> votes | 1 << rank : 0) }

#define HEARSAY_ARRIVES(rank) \
    d_step { (phase == accepting || phase == chosen) && ALIVE(rank) && promised[rank] > number && \
             accepted[rank] < number -> take_value(rank); votes = votes | HEARSAY_VOTE(rank) }

#define DECISION_ARRIVES(rank) \
    d_step { phase == chosen && ALIVE(rank) && decision[rank] == 0 && MAY_LEARN(rank) -> decide(rank) }

#define MAY_GO_ON (ALIVE(leader) && promised[leader] == number && QUORUM(votes, dead))

active [BALLOTS] proctype ballot() {
    mtype phase = idle;
    byte leader, dead, number, votes, inherited, proposal = _pid + 1;

    atomic {
        select(leader : 0 .. RANKS - 1);
        select(dead : 0 .. EVERYONE);
        if
        :: ALIVE(leader) && PROVABLE(dead) && promised[leader] < NUMBER ->
            number = NUMBER; phase = preparing; promise(leader)
        :: else -> leader = 0; dead = 0
        fi
    }
end:
    do
    FOR_ANY_RANK(PREPARE_IS_ANSWERED)
    FOR_ANY_RANK(PROMISE_GOES_UNHEARD)
    :: d_step { phase == preparing && MAY_GO_ON ->
                proposal = (accepted[leader] > inherited -> value[leader] : proposal);
                phase = accepting; inherited = 0; votes = 1 << leader; accept_value(leader) }
    FOR_ANY_RANK(ACCEPT_ARRIVES)
    FOR_ANY_RANK(HEARSAY_ARRIVES)
    :: d_step { phase == accepting && MAY_GO_ON ->
                phase = chosen; decide(leader); leader = 0; dead = 0; votes = 0 }
    FOR_ANY_RANK(DECISION_ARRIVES)
    od
}

#define CRASH(rank) \
    d_step { ALIVE(rank) -> crashed = crashed | 1 << rank; \
             promised[rank] = 0; accepted[rank] = 0; value[rank] = 0; decision[rank] = 0 }

active proctype fate() {
end:
    do
    FOR_ANY_RANK(CRASH)
    od
}
