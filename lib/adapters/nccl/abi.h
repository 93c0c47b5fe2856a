/* What NCCL expects of a net plugin, in versions 8 and 11 of its interface. Only the layout is NCCL's. */
#ifndef XYLEM_NCCL_ABI_H
#define XYLEM_NCCL_ABI_H

#include <stddef.h>
#include <stdint.h>

enum {
    NCCL_HANDLE_BYTES = 128,
    NCCL_MOST_REQUESTS = 32, /* on one connection */
    NCCL_HOST_MEMORY = 1,
    NCCL_GPU_MEMORY = 2, /* as an offer: by its address */
    NCCL_DMA_BUF = 4,
    NCCL_LEVEL_WARN = 2,
    NCCL_LEVEL_INFO = 3,
    NCCL_TOPIC_INIT = 0x1,
    NCCL_TOPIC_NET = 0x10
};

typedef enum {
    NCCL_OK = 0,
    NCCL_SYSTEM_ERROR = 2,
    NCCL_INVALID_ARGUMENT = 4,
    NCCL_INVALID_USAGE = 5,
    NCCL_REMOTE_ERROR = 6
} nccl_result;

typedef void (*nccl_logger)(int level, unsigned long topics, const char *file, int line, const char *format,
                            ...) __attribute__((format(printf, 5, 6)));

struct nccl_properties_v8 {
    const char *name, *pci_path;
    uint64_t guid;
    int memory_kinds, registrations_are_global;
    int megabits, port;
    float microseconds;
    int most_connections, most_grouped_receives;
    int offload_kind, offload_version;
};

struct nccl_properties_v11 {
    const char *name, *pci_path;
    uint64_t guid;
    int memory_kinds, registrations_are_global, needs_flush;
    int megabits, port;
    float microseconds;
    int most_connections, most_grouped_receives;
    int offload_kind, offload_version;
    int part_count, parts[4]; /* the physical devices that it is made of */
    size_t longest_message, longest_collective;
    int most_grouped_requests;
};

/* NCCL checks for the entries that are plain pointers here before it calls them, and they stay null. */
struct nccl_net_v8 {
    const char *name;
    nccl_result (*init)(nccl_logger logger);
    nccl_result (*count_devices)(int *count);
    nccl_result (*describe)(int device, struct nccl_properties_v8 *properties);
    nccl_result (*listen)(int device, void *handle, void **listener);
    nccl_result (*connect)(int device, void *handle, void **connection, void **offload);
    nccl_result (*accept)(void *listener, void **connection, void **offload);
    nccl_result (*register_memory)(void *connection, void *data, size_t bytes, int kind, void **memory);
    nccl_result (*register_dma_buf)(void *connection, void *data, size_t bytes, int kind, uint64_t offset,
                                    int dma_buf, void **memory);
    nccl_result (*deregister_memory)(void *connection, void *memory);
    nccl_result (*send)(void *connection, void *data, int bytes, int tag, void *memory, void **request);
    nccl_result (*receive)(void *connection, int count, void **data, int *bytes, int *tags, void **memories,
                           void **request);
    nccl_result (*flush)(void *connection, int count, void **data, int *bytes, void **memories,
                         void **request);
    nccl_result (*test)(void *request, int *done, int *bytes);
    nccl_result (*close_sender)(void *connection);
    nccl_result (*close_receiver)(void *connection);
    nccl_result (*close_listener)(void *listener);
    void *offload_memory, *offload_consumed;
};

struct nccl_net_v11 {
    const char *name;
    nccl_result (*init)(void **context, uint64_t communicator, void *config, nccl_logger logger,
                        void *profiler);
    nccl_result (*count_devices)(int *count);
    nccl_result (*describe)(int device, struct nccl_properties_v11 *properties);
    nccl_result (*listen)(void *context, int device, void *handle, void **listener);
    nccl_result (*connect)(void *context, int device, void *handle, void **connection, void **offload);
    nccl_result (*accept)(void *listener, void **connection, void **offload);
    nccl_result (*register_memory)(void *connection, void *data, size_t bytes, int kind, void **memory);
    nccl_result (*register_dma_buf)(void *connection, void *data, size_t bytes, int kind, uint64_t offset,
                                    int dma_buf, void **memory);
    nccl_result (*deregister_memory)(void *connection, void *memory);
    nccl_result (*send)(void *connection, void *data, size_t bytes, int tag, void *memory, void *profile,
                        void **request);
    nccl_result (*receive)(void *connection, int count, void **data, size_t *bytes, int *tags,
                           void **memories, void **profiles, void **request);
    nccl_result (*flush)(void *connection, int count, void **data, int *bytes, void **memories,
                         void **request);
    nccl_result (*test)(void *request, int *done, int *bytes);
    nccl_result (*close_sender)(void *connection);
    nccl_result (*close_receiver)(void *connection);
    nccl_result (*close_listener)(void *listener);
    void *offload_memory, *offload_consumed, *merge_devices;
    nccl_result (*finalize)(void *context);
    void *set_attributes;
};

_Static_assert(sizeof(struct nccl_properties_v8) == 64 && sizeof(struct nccl_properties_v11) == 112 &&
                   sizeof(struct nccl_net_v8) == 152 && sizeof(struct nccl_net_v11) == 176,
               "these are the sizes in NCCL's headers");

extern const struct nccl_net_v8 ncclNetPlugin_v8;
extern const struct nccl_net_v11 ncclNetPlugin_v11;

#endif
