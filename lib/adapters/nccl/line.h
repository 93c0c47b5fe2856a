/* The TCP connection beside a link. It carries a greeting and the link's notes, and tells of a dead peer. */
#ifndef XYLEM_NCCL_LINE_H
#define XYLEM_NCCL_LINE_H

#include "control/net.h"

struct line {
    int socket; /* -1 once closed */
    int error;  /* the first errno; EPIPE if the peer has closed it */
    struct bytes unsent, partial;
};

/* Takes over the socket. */
struct line line_on(int socket);

/* None of these blocks. Records have a length that both ends know. */
void line_send(struct line *line, const void *record, size_t bytes);
void line_flush(struct line *line);
bool line_receive(struct line *line, void *record, size_t bytes);

double line_seconds_of_silence(const struct line *line);

void line_close(struct line *line);

#endif
