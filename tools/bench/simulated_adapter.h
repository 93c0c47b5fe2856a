/* What the simulated adapter exports besides its table. */
#ifndef XYLEM_BENCH_SIMULATED_ADAPTER_H
#define XYLEM_BENCH_SIMULATED_ADAPTER_H

#define EXPORTED __attribute__((visibility("default")))

enum {
    MOST_SIMULATED_RANKS = 16
};

/* Set before the first device opens. The bandwidth is that of one adapter, each way. */
struct simulated_network {
    unsigned adapters;
    double latency, bandwidth;
};

EXPORTED extern struct simulated_network simulated_network;

/* Between these two, the clock stands still whenever the calling thread has something to do. Both give its
 * time. */
EXPORTED double simulation_enter(int rank);
EXPORTED double simulation_leave(int rank);

#endif
