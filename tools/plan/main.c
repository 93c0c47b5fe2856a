/* xylem-plan: what each algorithm would cost at any scale, from the library's own generators and model. */
#include "plan.h"

#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
    struct question question = read_question(argc, argv);
    if (question.output == OUTPUT_STEPS)
        print_steps(&question);
    else if (question.output == OUTPUT_DOT)
        print_dot(&question);
    else
        print_comparison(&question);
    layout_destroy(&question.layout);
    if (fflush(stdout) == 0 && !ferror(stdout))
        return EXIT_SUCCESS;
    perror("xylem-plan: cannot write the output");
    return EXIT_FAILURE;
}
