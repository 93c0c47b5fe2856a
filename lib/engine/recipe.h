/* Generates a lane's steps, and works out what it needs to know of them before they run. */
#ifndef XYLEM_RECIPE_H
#define XYLEM_RECIPE_H

#include "engine/lane.h"

static inline bool same_recipe(const struct recipe *a, const struct recipe *b)
{
    return a->generate == b->generate && a->count == b->count && a->shape == b->shape &&
           a->slice == b->slice && a->slices == b->slices && a->in_place == b->in_place && a->root == b->root;
}

static inline struct recipe recipe_for(const struct xylem_request *request, uint64_t slice)
{
    const struct call *call = &request->call;
    return (struct recipe){request->plan.generate,   call->count,    slice,     request->plan.slices,
                           request->signature.shape, call->in_place, call->root};
}

/* Replaces the lane's steps with those of this slice of its request. False if memory ran out. */
bool recipe_generate(struct lane *lane, const struct layout *layout, uint64_t slice);

#endif
