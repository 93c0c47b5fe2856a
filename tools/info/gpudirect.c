/* Tells whether the NCCL plugin would get GPUDirect on a device. Its lack is no problem. */
#include "info.h"

#include <string.h>
#include <unistd.h>

#define DRIVER_NODE "/dev/nvidiactl"
#define NO_GPU "this host or container has no NVIDIA GPU: " DRIVER_NODE " is missing"

struct verdict {
    bool works;
    char reason[ERROR_TEXT_BYTES];
};

bool host_has_gpu(void)
{
    return access(DRIVER_NODE, F_OK) == 0;
}

static struct verdict judge(const struct device *device, xylem_gpu_access access, const char *name)
{
    bool has_gpu = device->choice.for_gpu_memory;
    struct verdict verdict = {.works = has_gpu && device_reaches_gpu(device, access)};
    if (!verdict.works)
        text_copy(verdict.reason, sizeof verdict.reason, has_gpu ? error_latest() : NO_GPU);
    open_object(name);
    put_truth("works", verdict.works);
    put_text("reason", verdict.reason);
    close_object();
    return verdict;
}

static void say_verdict(const char *way, const struct verdict *verdict)
{
    say("    GPUDirect for NCCL by %s: %s%s", way, verdict->works ? "yes" : "no; ", verdict->reason);
}

void examine_gpudirect(const struct device *device)
{
    if (transport_maps(device->transport)) {
        put_null("gpudirect");
        return;
    }
    open_object("gpudirect");
    struct verdict dma_buf = judge(device, XYLEM_GPU_BY_DMA_BUF, "dma_buf");
    struct verdict address = judge(device, XYLEM_GPU_BY_ADDRESS, "peermem");
    close_object();
    if (!device->choice.for_gpu_memory)
        return;
    if (!dma_buf.works && strcmp(dma_buf.reason, address.reason) == 0) {
        say_verdict("dma-buf or by address (nvidia-peermem)", &dma_buf);
        return;
    }
    say_verdict("dma-buf", &dma_buf);
    say_verdict("address (nvidia-peermem)", &address);
}

void say_if_no_gpu(void)
{
    if (!host_has_gpu())
        say("no GPUDirect for NCCL, since " NO_GPU);
}
