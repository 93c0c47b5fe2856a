/* Cuts a call into slices, and decides how many are under way at once. */
#ifndef XYLEM_SLICING_H
#define XYLEM_SLICING_H

#include "tuning/model.h"

enum {
    MOST_EXACT_HALVES = 8192 /* so many equal float16 values add up exactly in float32 */
};

struct plan slicing_plan(const struct model *model, const struct form *form, const struct load *load,
                         const struct call *call);

/* On the wire, where a widened element takes more. */
double slicing_element_bytes(bool widened, const struct call *call);

bool call_averages_float16(const struct call *call);

#endif
