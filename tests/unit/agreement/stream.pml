/* A model of one stream of lib/control/mesh.h. Its frames arrive once and in order, its sender is taken for
 * dead only if it is, and a death is seen whenever the sender's connection stood.
 *
 * Either end of a connection may be reset with the other none the wiser. Connections are accepted in any
 * order, however late. Acknowledgements travel on the opposite stream's connections, and may be lost.
 *
 * Define FRAMES and DIALS (4 at most). Each FLAW_* takes one rule away, and must make the check fail. */

mtype = { hello, frame, reset, orderly_close };

/* One for each epoch. A hello holds the next frame's number. A frame holds its own, for the check alone. */
chan wires[DIALS] = [FRAMES + 2] of { mtype, byte };
#define WIRE(epoch) wires[(epoch) - 1]

/* Frames received, the latest epoch, and whether that connection is open. */
chan acks = [1] of { byte, byte, bool };

/* The sender. */
byte queued, acked, epoch;
bool connected, crashed;

/* The receiver. `caller` is the epoch of the connection that it reads, or 0. */
byte received, their_epoch, caller, next;
bool ack_is_due, taken_for_dead;

/* The network has reset the receiver's end of the sender's latest connection. */
bool was_cut;

#ifdef FLAW_RESET_IS_DEATH
#define PROVES_DEATH(kind) true
#else
#define PROVES_DEATH(kind) (kind == orderly_close)
#endif

#ifdef FLAW_LIVING_SENDER_CLOSES_IN_ORDER
#define HANGING_UP orderly_close
#else
#define HANGING_UP reset
#endif

#ifdef FLAW_RESEND_FROM_WHAT_WAS_SENT
#define FIRST (epoch == 1 -> 0 : queued)
#else
#define FIRST acked
#endif

#ifdef FLAW_NO_EPOCH
#define IS_NEWEST(dial) true
#else
#define IS_NEWEST(dial) (dial > their_epoch)
#endif

#ifdef FLAW_RECEIVER_HIDES_ITS_RESET
#define IS_OPEN true
#else
#define IS_OPEN (caller != 0)
#endif

inline hang_up() {
    WIRE(epoch) ! HANGING_UP, 0;
    connected = false
}

active proctype sender() {
    byte number, ack_epoch;
    bool is_open;
end:
    do
    :: d_step { !crashed && queued < FRAMES ->
                if
                :: connected -> WIRE(epoch) ! frame, queued
                :: else
                fi;
                queued++ }
    :: d_step { !crashed && !connected && epoch < DIALS ->
                epoch++; connected = true; was_cut = false;
                WIRE(epoch) ! hello, FIRST;
                for (number : FIRST .. queued - 1) { WIRE(epoch) ! frame, number }
                number = 0 }
    :: d_step { !crashed && nempty(acks) ->
                acks ? number, ack_epoch, is_open;
                acked = (number > acked -> number : acked);
                if
                :: connected && ack_epoch == epoch && !is_open -> hang_up()
                :: else
                fi;
                number = 0; ack_epoch = 0; is_open = false }
    od
}

inline close_caller() {
    caller = 0; next = 0; ack_is_due = true
}

#define HELLO_ARRIVES(dial) \
    d_step { !taken_for_dead && dial <= DIALS && WIRE(dial) ? [hello, _] -> \
             WIRE(dial) ? hello, number; \
             if \
             :: IS_NEWEST(dial) -> caller = dial; their_epoch = dial; next = number; ack_is_due = true \
             :: else \
             fi; \
             number = 0 }

active proctype receiver() {
    mtype kind;
    byte number;
end:
    do
    :: HELLO_ARRIVES(1) :: HELLO_ARRIVES(2) :: HELLO_ARRIVES(3) :: HELLO_ARRIVES(4)
    :: d_step { caller && len(WIRE(caller)) > 0 ->
                WIRE(caller) ? kind, number;
                if
                :: kind == frame && next < received -> next++
                :: kind == frame && next >= received ->
                    assert(number == received);
                    next++; received++; ack_is_due = true
                :: else ->
                    taken_for_dead = PROVES_DEATH(kind);
                    assert(!taken_for_dead || crashed);
                    close_caller()
                fi;
                kind = 0; number = 0 }
    :: d_step { ack_is_due && !taken_for_dead && empty(acks) ->
                acks ! received, their_epoch, IS_OPEN; ack_is_due = false }
    od
}

/* Misfortune may end at any moment. What must happen in the end is checked once nothing else can. */
active proctype fate() {
    do
    :: d_step { !crashed && connected -> hang_up() }
    :: d_step { caller -> was_cut = was_cut || caller == epoch; close_caller() }
    /* The receiver dials again, and repeats its acknowledgement. */
    :: d_step { nempty(acks) -> acks ? _, _, _; ack_is_due = true }
    :: d_step { !crashed ->
                crashed = true;
                if
                :: connected -> WIRE(epoch) ! orderly_close, 0
                :: else
                fi }
    :: break
    od;
    timeout;
    if
    :: connected && !crashed -> assert(received == FRAMES && acked == FRAMES)
    :: connected && crashed && !was_cut -> assert(taken_for_dead && received == queued)
    :: else /* The sender has used up its dials, or died with no connection that stood. */
    fi
}
