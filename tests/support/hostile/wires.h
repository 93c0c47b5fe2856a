/* The cabling of the hostile transport's devices, which a test whose ranks are threads can watch and change.
 *
 * A capital letter's device tells its wire as its subnet, and a small letter's keeps that to itself. Its
 * sysfs folder is that letter in the folder HOSTILE_SYSFS. */
#ifndef HOSTILE_WIRES_H
#define HOSTILE_WIRES_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

enum {
    WIRES = 26
};

struct wire {
    _Atomic bool cut;     /* nothing passes */
    _Atomic bool mute;    /* a link that leads nowhere swallows its writes, instead of failing */
    _Atomic bool unready; /* its devices can open no endpoint */
    _Atomic bool slow;    /* they report a hundredth of the usual rate */
    _Atomic bool held;    /* what the higher rank writes, unless inline, stays in its send queue */
    _Atomic uint64_t bytes;
};

extern struct wire hostile_wires[WIRES] __attribute__((visibility("default")));

#endif
