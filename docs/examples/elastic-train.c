/* A data-parallel training loop that loses a rank, agrees on which step to redo, and finishes.
 *
 *     xylem-run -n 4 --keep-going -- elastic-train [RANK STEP]
 *
 * RANK is killed as it comes to STEP. The model is a line, fitted to points that lie on y = 3x - 1. */
#include <xylem.h>

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    STEPS = 100,
    SAMPLES = 64,
    WEIGHTS = 2
};

static const double learning_rate = 0.5;

/* A step can succeed on some ranks and fail on others, but nobody ends the next one without them all. So
 * ranks are at most one step apart, and the weights before the latest step are all the history that is
 * needed. */
struct model {
    int64_t step;
    double weights[2][WEIGHTS]; /* at the start of even steps, and of odd ones */
};

/* The samples are dealt out by the present rank and size, so the survivors take over a lost rank's share. */
static xylem_status train_one_step(xylem_comm *comm, struct model *model)
{
    const double *weights = model->weights[model->step % 2];
    double gradient[WEIGHTS] = {0};
    for (int sample = xylem_comm_rank(comm); sample < SAMPLES; sample += xylem_comm_size(comm)) {
        double x = 2.0 * sample / SAMPLES - 1, error = weights[0] * x + weights[1] - (3 * x - 1);
        gradient[0] += error * x / SAMPLES;
        gradient[1] += error / SAMPLES;
    }
    xylem_status status = xylem_allreduce(comm, gradient, gradient, WEIGHTS, XYLEM_FLOAT64, XYLEM_SUM, NULL);
    if (status != XYLEM_OK)
        return status;
    model->step++;
    for (int i = 0; i < WEIGHTS; i++)
        model->weights[model->step % 2][i] = weights[i] - learning_rate * gradient[i];
    return XYLEM_OK;
}

static bool is_loss_of_a_rank(xylem_status status)
{
    return status == XYLEM_ERR_PEER_LOST || status == XYLEM_ERR_TIMEOUT;
}

/* Shrinks, and goes back to the earliest step that any survivor has yet to finish. */
static xylem_status recover(xylem_comm **comm, struct model *model)
{
    xylem_status status;
    int64_t earliest;
    do {
        fprintf(stderr, "%s\n", xylem_last_error());
        xylem_comm *survivors;
        status = xylem_comm_shrink(*comm, &survivors);
        if (status != XYLEM_OK)
            return status;
        xylem_comm_destroy(*comm);
        *comm = survivors;
        status = xylem_allreduce(*comm, &model->step, &earliest, 1, XYLEM_INT64, XYLEM_MIN, NULL);
    } while (is_loss_of_a_rank(status));
    if (status != XYLEM_OK)
        return status;
    model->step = earliest;
    int rank = xylem_comm_rank(*comm);
    printf("rank %d goes on as rank %d of %d, from step %d\n", xylem_comm_previous_rank(*comm, rank), rank,
           xylem_comm_size(*comm), (int)earliest);
    return XYLEM_OK;
}

int main(int argc, char **argv)
{
    xylem_comm *comm;
    struct model model = {0};
    xylem_status status = xylem_comm_create(NULL, &comm);
    bool doomed = argc == 3 && xylem_comm_rank(comm) == strtol(argv[1], NULL, 10);

    while (status == XYLEM_OK && model.step < STEPS) {
        if (doomed && model.step == strtol(argv[2], NULL, 10))
            raise(SIGKILL);
        status = train_one_step(comm, &model);
        if (is_loss_of_a_rank(status))
            status = recover(&comm, &model);
    }

    const double *weights = model.weights[model.step % 2];
    if (status == XYLEM_OK)
        printf("rank %d has learnt y = %.4f x %+.4f\n", xylem_comm_rank(comm), weights[0], weights[1]);
    else
        fprintf(stderr, "%s\n", xylem_last_error());
    xylem_comm_destroy(comm);
    return status == XYLEM_OK ? EXIT_SUCCESS : EXIT_FAILURE;
}
