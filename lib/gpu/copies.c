/* Queues a call's copies and flags, in an order that is right even if the GPU runs all streams as one:
 * whatever a wait depends on has been queued before it. */
#include "gpu/copies.h"

#include "util/types.h"

/* Portions that are copied out before the first is waited for, and so can be on the wire together. */
static const uint64_t portions_ahead = BAYS - 2;

struct copy {
    uint8_t *gpu, *host;
    size_t bytes;
};

static xylem_status queue_copy(struct copy copy, bool is_outward, CUstream stream)
{
    if (copy.bytes == 0)
        return XYLEM_OK;
    CUdeviceptr gpu = (CUdeviceptr)copy.gpu, host = (CUdeviceptr)copy.host;
    return CUDA(cuMemcpyAsync, is_outward ? host : gpu, is_outward ? gpu : host, copy.bytes, stream);
}

/* Stretches that adjoin go in one copy. */
static xylem_status queue_stretches(const struct gpu_call *call, uint64_t portion, enum buffer buffer,
                                    CUstream stream)
{
    const struct passage *passage = &call->passage;
    size_t element = type_bytes(passage->call.type);
    struct copy copy = {call->buffers[buffer],
                        passage_bay(passage, call->staging->ring.base, portion, buffer), 0};
    for (int share = 0; share < passage_shares(passage, buffer); share++) {
        struct stretch stretch = passage_stretch(passage, portion, buffer, share);
        uint8_t *start = call->buffers[buffer] + (stretch.whole.offset + stretch.part.offset) * element;
        if (stretch.part.count && start != copy.gpu + copy.bytes) {
            TRY(queue_copy(copy, passage->is_source[buffer], stream));
            copy = (struct copy){start, copy.host + copy.bytes, 0};
        }
        copy.bytes += stretch.part.count * element;
    }
    return queue_copy(copy, passage->is_source[buffer], stream);
}

static xylem_status queue_buffers(const struct gpu_call *call, uint64_t portion, bool sources,
                                  CUstream stream)
{
    for (int buffer = 0; buffer < CALLER_BUFFERS; buffer++)
        if (call->passage.is_source[buffer] == sources && call->passage.bytes[buffer])
            TRY(queue_stretches(call, portion, buffer, stream));
    return XYLEM_OK;
}

static xylem_status queue_outward(const struct gpu_call *call, uint64_t portion)
{
    struct staging *staging = call->staging;
    uint32_t ticket = call->passage.first_ticket + (uint32_t)portion;
    TRY(CUDA(cuStreamWaitEvent, staging->outward, staging->bay_is_free[ticket % BAYS], 0));
    TRY(queue_buffers(call, portion, true, staging->outward));
    return CUDA(cuStreamWriteValue32, staging->outward, FLAG_ON_GPU(&staging->ring, ready), ticket, 0);
}

static xylem_status queue_inward(const struct gpu_call *call, uint64_t portion)
{
    struct staging *staging = call->staging;
    uint32_t ticket = call->passage.first_ticket + (uint32_t)portion;
    TRY(CUDA(cuStreamWaitValue32, staging->inward, FLAG_ON_GPU(&staging->ring, done), ticket,
             CU_STREAM_WAIT_VALUE_GEQ));
    TRY(queue_buffers(call, portion, false, staging->inward));
    return CUDA(cuEventRecord, staging->bay_is_free[ticket % BAYS], staging->inward);
}

/* A failure releases the inward stream early, so events, and not only the flags, keep it behind the others.
 */
xylem_status copies_queue_collective(struct gpu_call *call, CUstream stream)
{
    struct staging *staging = call->staging;
    uint64_t portions = call->passage.portions;
    TRY(staging_join(staging, staging->outward, stream));
    TRY(CUDA(cuStreamWaitEvent, staging->inward, staging->junction, 0));
    for (uint64_t step = 0; step < portions + portions_ahead; step++) {
        if (step < portions)
            TRY(queue_outward(call, step));
        if (step >= portions_ahead)
            TRY(queue_inward(call, step - portions_ahead));
    }
    TRY(staging_join(staging, staging->inward, staging->outward));
    return CUDA(cuStreamWriteValue32, staging->inward, FLAG_ON_GPU(&staging->ring, copied),
                call->passage.last_ticket, 0);
}

/* On the caller's own stream, so that no send waits behind another stream's work. */
xylem_status copies_queue_send(struct gpu_call *call, CUstream stream)
{
    struct pinned_memory *memory = &call->message->memory;
    uint32_t ticket = memory->last_queued = call->passage.first_ticket;
    TRY(queue_copy((struct copy){call->buffers[BUFFER_IN], memory->base, call->passage.bytes[BUFFER_IN]},
                   true, stream));
    TRY(CUDA(cuStreamWriteValue32, stream, FLAG_ON_GPU(memory, ready), ticket, 0));
    return CUDA(cuStreamWriteValue32, stream, FLAG_ON_GPU(memory, copied), ticket, 0);
}

xylem_status copies_queue_receive(struct gpu_call *call, CUstream stream)
{
    struct pinned_memory *memory = &call->message->memory;
    uint32_t ticket = memory->last_queued = call->passage.first_ticket;
    call->lacks_copy = false;
    if (!flag_has_reached(&memory->flags->done, ticket)) {
        TRY(CUDA(cuStreamWriteValue32, stream, FLAG_ON_GPU(memory, ready), ticket, 0));
        TRY(CUDA(cuStreamWaitValue32, stream, FLAG_ON_GPU(memory, done), ticket, CU_STREAM_WAIT_VALUE_GEQ));
    }
    TRY(queue_copy((struct copy){call->buffers[BUFFER_OUT], memory->base, call->passage.bytes[BUFFER_OUT]},
                   false, stream));
    return CUDA(cuStreamWriteValue32, stream, FLAG_ON_GPU(memory, copied), ticket, 0);
}

void copies_spoil_output(const struct gpu_call *call, CUstream stream)
{
    const struct passage *passage = &call->passage;
    size_t element = type_bytes(passage->call.type);
    for (int share = 0; !passage->is_source[BUFFER_OUT] && share < passage_shares(passage, BUFFER_OUT);
         share++) {
        struct share whole = passage_share(passage, BUFFER_OUT, share);
        driver.cuMemsetD8Async((CUdeviceptr)(call->buffers[BUFFER_OUT] + whole.offset * element), UINT8_MAX,
                               whole.count * element, stream);
    }
}

void copies_queue_failure(struct gpu_call *call, CUstream stream)
{
    struct staging *staging = call->staging;
    struct pinned_memory *memory = call->message ? &call->message->memory : &staging->ring;
    CUstream last = call->message ? stream : staging->inward;
    if (!call->message) {
        staging_join(staging, last, staging->outward);
        staging_join(staging, last, stream);
    }
    memory->last_queued = call->passage.last_ticket;
    call->lacks_copy = false;
    call->was_refused = true;
    copies_spoil_output(call, last);
    driver.cuStreamWriteValue32(last, FLAG_ON_GPU(memory, copied), call->passage.last_ticket, 0);
    if (call->event)
        driver.cuEventRecord(call->event, last);
    else
        staging_join(staging, stream, last);
}
