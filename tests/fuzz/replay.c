/* Gives each file of a folder to a fuzz target, with no fuzzer. Prints TAP. */
#include "fuzz.h"

#include <glob.h>

enum {
    LONGEST_INPUT = 1 << 16
};

static void replay(const char *path)
{
    static uint8_t buffer[LONGEST_INPUT];
    FILE *file = fopen(path, "rbe");
    require(file != NULL);
    size_t bytes = fread(buffer, 1, sizeof buffer, file);
    require(feof(file) && fclose(file) == 0);
    /* The input ends where the buffer does, so that a sanitizer sees a read past it. */
    LLVMFuzzerTestOneInput(memmove(buffer + sizeof buffer - bytes, buffer, bytes), bytes);
}

int main(int argc, char **argv)
{
    char pattern[4096];
    glob_t inputs;
    if (argc != 2 || snprintf(pattern, sizeof pattern, "%s/*", argv[1]) < 0 ||
        glob(pattern, 0, NULL, &inputs) != 0) {
        (void)fprintf(stderr, "usage: %s FOLDER_OF_INPUTS\n", argv[0]);
        return EXIT_FAILURE;
    }
    puts("1..1");
    for (size_t i = 0; i < inputs.gl_pathc; i++) {
        printf("# %s\n", inputs.gl_pathv[i]);
        (void)fflush(stdout);
        replay(inputs.gl_pathv[i]);
    }
    printf("ok 1 - each of %zu inputs is taken or refused cleanly\n", inputs.gl_pathc);
    globfree(&inputs);
    return EXIT_SUCCESS;
}
