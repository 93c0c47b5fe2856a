/* nccl-harness --tap PLUGIN [PATTERN]: runs the cases whose names match, against each version, and prints
 * TAP. As two ranks of the rig, it puts one side on each. Cases named cable_* and gpu_* need a set-up of
 * their own, and so run only if the pattern names them. */
#include "harness.h"

#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(int argc, char **argv)
{
    if (argc < 3 || argc > 4 || strcmp(argv[1], "--tap") != 0) {
        fprintf(stderr, "usage: nccl-harness --tap PLUGIN [PATTERN]\n");
        return 2;
    }
    const struct test_case *const lists[] = {traffic_cases, trouble_cases, cable_cases, gpu_cases};
    const int versions[] = {8, 11};
    bool is_across = is_set_to("XYLEM_SIZE", "2");
    side = is_across && is_set_to("XYLEM_RANK", "1") ? RECEIVER : SENDER;
    if (side == RECEIVER)
        CHECK(freopen("/dev/null", "w", stdout));
    int count = 0, failures = 0;
    for (size_t v = 0; v < LENGTH_OF(versions); v++)
        for (size_t i = 0; i < LENGTH_OF(lists); i++)
            for (const struct test_case *test = lists[i]; test->name; test++) {
                char name[128];
                snprintf(name, sizeof name, "v%d/%s", versions[v], test->name);
                if (versions[v] < test->first_version ||
                    fnmatch(argc == 4 ? argv[3] : "!(*/@(cable|gpu)_*)", name, FNM_EXTMATCH) != 0)
                    continue;
                bool passed =
                    (is_across ? passes_across_hosts : passes_on_this_host)(argv[2], versions[v], test);
                failures += !passed;
                printf("%s %d - %s\n", passed ? "ok" : "not ok", ++count, name);
                fflush(stdout);
            }
    printf("1..%d\n", count);
    return failures > 0 || count == 0;
}
