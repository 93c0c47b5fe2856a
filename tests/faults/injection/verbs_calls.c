/* Wraps the calls that make registrations, queue pairs and completion queues. It joins the verbs module. */
#include "injection.h"

#include <errno.h>
#include <infiniband/verbs.h>

static bool adapter_is_full(const char *function)
{
    return injection_strikes(function, ENOMEM, true);
}

static void *made(void *object)
{
    injection_count_adapter_objects(object != NULL);
    return object;
}

static int destroyed(int error)
{
    injection_count_adapter_objects(error ? 0 : -1);
    return error;
}

WRAP(struct ibv_mr *, ibv_reg_mr_iova2,
     (struct ibv_pd * domain, void *memory, size_t bytes, uint64_t address, unsigned access))
{
    return adapter_is_full("ibv_reg_mr")
               ? NULL
               : made(real_ibv_reg_mr_iova2(domain, memory, bytes, address, access));
}

WRAP(struct ibv_qp *, ibv_create_qp, (struct ibv_pd * domain, struct ibv_qp_init_attr *attributes))
{
    return adapter_is_full("ibv_create_qp") ? NULL : made(real_ibv_create_qp(domain, attributes));
}

WRAP(struct ibv_cq *, ibv_create_cq,
     (struct ibv_context * context, int entries, void *owner, struct ibv_comp_channel *channel, int vector))
{
    return adapter_is_full("ibv_create_cq")
               ? NULL
               : made(real_ibv_create_cq(context, entries, owner, channel, vector));
}

WRAP(int, ibv_dereg_mr, (struct ibv_mr * registration))
{
    return destroyed(real_ibv_dereg_mr(registration));
}

WRAP(int, ibv_destroy_qp, (struct ibv_qp * queue_pair))
{
    return destroyed(real_ibv_destroy_qp(queue_pair));
}

WRAP(int, ibv_destroy_cq, (struct ibv_cq * queue))
{
    return destroyed(real_ibv_destroy_cq(queue));
}
