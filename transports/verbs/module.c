/* The table of the verbs transport: RDMA writes over InfiniBand, RoCE and soft-RoCE. */
#include "verbs.h"

const xylem_transport xylem_transport_module = {
    .size = sizeof(xylem_transport),
    .version = XYLEM_TRANSPORT_VERSION,
    .name = "verbs",
    .open_device = device_open,
    .close_device = device_close,
    .reaches = device_reaches,
    .open_endpoint = endpoint_open,
    .close_endpoint = endpoint_close,
    .open_link = link_open,
    .connect = link_connect,
    .poll = completion_poll,
    .arm = completion_arm,
    .register_memory = memory_register,
    .deregister_memory = memory_deregister,
    .write = post_writes,
    .close_link = link_close,
    .check_gpu_access = gpu_check_access,
    .register_gpu_memory = gpu_register_memory,
    .flush = loopback_flush,
};
