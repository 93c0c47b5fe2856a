/* The sections of xylem-info. Each prints what it finds, and records its problems for the end. */
#ifndef INFO_H
#define INFO_H

#include "channel/route.h"
#include "control/net.h"
#include "device_list.h"
#include "output.h"

#include <math.h>

/* What earlier sections learn for later ones. */
struct findings {
    struct settings settings;  /* without the variables that are bad */
    const char *launcher;      /* or null */
    struct device_list wanted; /* the setting `devices` */
    union address address;     /* this host's, on the route to the rendezvous */
    bool has_adapter;
    bool shares_memory;   /* as the first choice, which is what makes ranks a host */
    struct route network; /* the first that leaves the host; it has no device if there is none */
};

/* settings.c */
void read_settings(struct findings *findings);
void print_given_settings(const struct findings *findings);
void print_all_settings(const struct findings *findings);
void put_settings(const struct findings *findings);
void print_settings_markdown(void);

void examine_host(struct findings *findings);           /* host.c */
void examine_adapters(struct findings *findings);       /* adapters.c */
void examine_transports(struct findings *findings);     /* transports.c */
void list_providers(void);                              /* providers.c */
void examine_limits(const struct findings *findings);   /* limits.c */
void print_algorithms(const struct findings *findings); /* algorithms.c */

/* gpudirect.c */
bool host_has_gpu(void);
void examine_gpudirect(const struct device *device);
void say_if_no_gpu(void);

/* The file's first line, or "". */
struct phrase attribute(const char *folder, const char *name);

/* ibverbs.c: what only libibverbs knows. */
const char *ibverbs_load(void); /* null, or why it cannot be loaded */
bool ibverbs_omits(const char *device);
int ibverbs_mtu(const char *device, unsigned port); /* 0 if unknown */

#endif
