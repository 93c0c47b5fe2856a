/* Runs its arguments if this machine has a GPU, and otherwise reports a skip in TAP. */
#include <stdio.h>
#include <unistd.h>
#include <xylem.h>

int main(int argc, char **argv)
{
    xylem_comm *comm, *view;
    if (argc < 2 || xylem_comm_create(NULL, &comm) != XYLEM_OK)
        return 1;
    if (xylem_comm_view(comm, &(xylem_view){sizeof(xylem_view), XYLEM_MEMORY_CUDA, NULL}, &view) !=
        XYLEM_OK) {
        printf("1..0 # SKIP %s\n", xylem_last_error());
        return xylem_comm_destroy(comm) != XYLEM_OK;
    }
    execv(argv[1], argv + 1);
    perror(argv[1]);
    return 1;
}
