/* A long cable, for kernels with no netem: carries frames between two tap devices, and holds each for a
 * while.
 *
 * usage: delay-line MICROSECONDS TAP TAP */
#include <err.h>
#include <fcntl.h>
#include <linux/if.h>
#include <linux/if_tun.h>
#include <math.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

enum {
    LONGEST_FRAME = 9216,
    MOST_HELD = 4096 /* each way */
};

struct frame {
    double due;
    size_t bytes;
    char data[LONGEST_FRAME];
};

struct direction {
    int from, to;
    size_t taken, given;
    struct frame frames[MOST_HELD];
};

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static int make_tap(const char *name)
{
    struct ifreq request = {.ifr_flags = IFF_TAP | IFF_NO_PI};
    snprintf(request.ifr_name, sizeof request.ifr_name, "%s", name);
    int tap = open("/dev/net/tun", O_RDWR | O_NONBLOCK | O_CLOEXEC);
    if (tap < 0 || ioctl(tap, TUNSETIFF, &request) != 0)
        err(EXIT_FAILURE, "cannot make the tap device %s", name);
    return tap;
}

/* Gives when the next frame is due. A device that is down loses frames, as a cable would. */
static double carry(struct direction *way, double delay)
{
    for (ssize_t bytes; way->taken - way->given < MOST_HELD; way->taken++) {
        struct frame *frame = &way->frames[way->taken % MOST_HELD];
        if ((bytes = read(way->from, frame->data, sizeof frame->data)) <= 0)
            break;
        frame->bytes = (size_t)bytes;
        frame->due = now() + delay;
    }
    for (; way->given < way->taken; way->given++) {
        const struct frame *frame = &way->frames[way->given % MOST_HELD];
        if (frame->due > now())
            return frame->due;
        (void)!write(way->to, frame->data, frame->bytes);
    }
    return INFINITY;
}

int main(int argc, char **argv)
{
    static struct direction ways[2];
    if (argc != 4)
        errx(EXIT_FAILURE, "usage: delay-line MICROSECONDS TAP TAP");
    double delay = strtod(argv[1], NULL) / 1e6;
    ways[0].from = ways[1].to = make_tap(argv[2]);
    ways[1].from = ways[0].to = make_tap(argv[3]);
    if (daemon(1, 0) != 0)
        err(EXIT_FAILURE, "cannot go into the background");
    for (;;) {
        double due = fmin(carry(&ways[0], delay), carry(&ways[1], delay));
        struct timespec pause = {.tv_nsec = (long)(fmin(fmax(due - now(), 0), 0.5) * 1e9)};
        struct pollfd taps[] = {{ways[0].from, POLLIN, 0}, {ways[1].from, POLLIN, 0}};
        ppoll(taps, 2, &pause, NULL);
    }
}
