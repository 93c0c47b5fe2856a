/* Lists one rank's steps, as the engine would get them. */
#include "plan.h"

#include "util/numbers.h"

#include <inttypes.h>
#include <stdio.h>

static struct phrase span_name(const struct schedule *s, struct span span)
{
    static const char *const buffers[] = {"in", "out", "scratch"};
    if (span.buffer == BUFFER_LOAN)
        return phrase("rank %d's", s->steps[span.offset].peer);
    return phrase("%s[%" PRIu64 ":%" PRIu64 "]", buffers[span.buffer], span.offset, span.offset + span.count);
}

static void print_step(const struct schedule *s, const struct step *step)
{
    struct phrase span = span_name(s, step->span);
    switch (step->kind) {
    case STEP_SEND:
        printf("send     %s to rank %d\n", span.text, step->peer);
        break;
    case STEP_RECEIVE:
        printf("receive  %s from rank %d\n", span.text, step->peer);
        break;
    case STEP_BORROW:
        printf("borrow   %u element%s from rank %d\n", step->span.count, step->span.count == 1 ? "" : "s",
               step->peer);
        break;
    default:
        printf("%-8s %s", step->kind == STEP_COPY ? "copy" : "reduce", span.text);
        for (uint32_t i = 0; i < step->operand_count; i++)
            printf(" %c %s", i ? '+' : '=', span_name(s, s->operands[step->first_operand + i]).text);
        putchar('\n');
    }
}

void print_steps(const struct question *question)
{
    struct estimate estimate = model_choose(&question->model, &question->call);
    struct layout layout = question->layout;
    layout.rank = question->listed_rank;
    struct schedule s = {0};
    for (uint64_t slice = 0; slice < larger(estimate.form->slice_multiple, 1); slice++) {
        generate_or_exit(&s, &layout, &question->call, &estimate.plan, slice);
        printf("%s %s, rank %d of %d, slice %" PRIu64 " of %" PRIu64 "\n", form_name(estimate.form).text,
               operations[question->call.operation].name, layout.rank, layout.size, slice + 1,
               estimate.plan.slices);
        for (uint32_t i = 0; i < s.step_count; i++) {
            printf("%4u  ", i + 1);
            print_step(&s, &s.steps[i]);
        }
    }
    schedule_destroy(&s);
}
