/* A transport between two ends in one thread, over cables that a test cuts and mends. Device N is on cable N.
 */
#ifndef CABLES_H
#define CABLES_H

#include <xylem/transport.h>

enum {
    CABLES = 3,
    LONGEST_WRITE = 64 * 1024
};

enum cut {
    CUT_NONE,
    CUT_SILENT,
    CUT_OUTWARD, /* silent, and only for what the lower rank writes */
    CUT_HOMEWARD,
    CUT_LOUD,
    CUT_LOUD_AT_ONE_END,
    CUT_DEVICE, /* the higher rank's device fails, and stays dead even once the cable is mended */
    CUTS
};

/* What becomes of the writes that a cut holds, just before their receiver's link is closed. Any that are left
 * land at cables_release(), if their link has stayed open. */
enum lateness {
    LATE_NONE,
    LATE_ALL,
    LATE_ALTERNATE, /* every second one, and the others' first halves with no notification */
    LATENESSES
};

struct cabling {
    int count;
    bool like_tcp; /* a write is WRITTEN once it is accepted, and not only when it has landed */
    enum lateness lateness;
    double seconds_for_a_write; /* of the longest */
    void (*before_write)(int cable);
    void (*before_closed)(void);
};

struct cable {
    enum cut cut;
    unsigned links_opened, writes_held, data_writes;
};

extern const xylem_transport cable_transport;
extern struct cable cables[CABLES];
extern double simulated_time;

/* A request's `pkey` is the rank. */
void cables_begin(struct cabling wanted);
void cables_end(void);
void cable_cut(int cable, enum cut cut);
void cable_mend(int cable);
void cables_release(void);

#endif
