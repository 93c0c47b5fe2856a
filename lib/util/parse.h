/* Values as people type them: any letter case, with spaces around. */
#ifndef XYLEM_PARSE_H
#define XYLEM_PARSE_H

#include <xylem.h>

struct host_port {
    char host[256];
    uint16_t port;
};

struct port_range {
    uint16_t first, last; /* both 0 for any */
};

/* Drops spaces and one pair of quotes around the text. False if the rest does not fit. */
bool parse_trim(const char *text, char *out, size_t capacity);

/* Equal but for letter case, and for the choice between '-', '_' and ' '. */
bool names_match(const char *a, const char *b);

/* Edits that turn one name into the other, on the same terms. */
unsigned names_distance(const char *a, const char *b);

/* Each takes trimmed text, and returns false if it is no such value. */
bool parse_integer(const char *text, long long *value); /* decimal, or hexadecimal after 0x */
bool parse_switch(const char *text, bool *value);       /* 1, on, yes, true, and their opposites */
bool parse_seconds(const char *text, double *seconds);  /* 500ms, 1.5 s, 10m, 2h; bare numbers are seconds */
bool parse_host_port(const char *text, struct host_port *address); /* node0:29400, [::1]:29400 */

bool parse_port_range(const char *text, struct port_range *range); /* 29400-29499, or one port */

#endif
