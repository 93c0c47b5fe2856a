/* An example transport between the processes of one host: each write is one packet on a Unix socket. */
#ifndef PACKET_H
#define PACKET_H

#include <xylem/transport.h>

#include <pthread.h>

enum {
    MAX_WRITE = 64 * 1024, /* a packet must fit the socket's default buffer */
    MAX_INLINE = 256
};

struct xylem_region {
    xylem_region *next;
    uint8_t *memory;
    size_t bytes;
    uint64_t key;
    bool writable;
};

/* Any thread may use it; the lock guards what follows it. */
struct xylem_device {
    const xylem_services *services;
    uint8_t address[XYLEM_DEVICE_ADDRESS_BYTES];
    pthread_mutex_t lock;
    xylem_region *regions;
    uint64_t last_key;
};

/* device.c: where a peer's write belongs, or NULL if it has no right to those bytes. */
void *find_target(xylem_device *device, xylem_remote target, size_t bytes);

/* endpoint.c */
xylem_status endpoint_open(xylem_device *device, xylem_endpoint **opened);
void endpoint_close(xylem_endpoint *endpoint);
size_t endpoint_poll(xylem_endpoint *endpoint, xylem_event *events, size_t capacity);
bool endpoint_arm(xylem_endpoint *endpoint, int *descriptor);
xylem_status link_open(xylem_endpoint *endpoint, const xylem_link_request *request, xylem_link **opened,
                       xylem_link_info *info);
xylem_status link_connect(xylem_link *link, const uint8_t *address);
size_t link_write(xylem_link *link, const xylem_write *writes, size_t count);

#endif
