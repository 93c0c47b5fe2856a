/* A data-parallel training loop that loses a rank, takes in its replacement, and finishes.
 *
 *     xylem-run -n 4 --keep-going -- sh -c './elastic-train 0 40 || ./elastic-train join'
 *
 * That kills rank 0 as it comes to step 40. With XYLEM_REPRODUCIBLE=1, the result has the same bits as if
 * nobody had died. The model is a line, fitted to points that lie near y = 3x - 1. */
#include <xylem.h>

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    STEPS = 100,
    SAMPLES = 63,
    WEIGHTS = 2
};

static const double learning_rate = 0.1, seconds_for_replacements = 5;

/* A step can succeed on some ranks and fail on others, but nobody ends the next one without them all. So
 * ranks are at most one step apart, and the weights before the latest step are all the history that is
 * needed. */
struct model {
    int64_t step, full_size;
    double weights[2][WEIGHTS]; /* at the start of even steps, and of odd ones */
};

/* The samples are dealt out by the present rank and size, so it does not matter which process has a rank. */
static xylem_status train_one_step(xylem_comm *comm, struct model *model)
{
    const double *weights = model->weights[model->step % 2];
    float gradient[WEIGHTS] = {0};
    for (int sample = xylem_comm_rank(comm); sample < SAMPLES; sample += xylem_comm_size(comm)) {
        double x = 2.0 * sample / SAMPLES - 1, noise = (double)((sample * 7 + model->step) % 9 - 4) / 2;
        double error = weights[0] * x + weights[1] - (3 * x - 1 + noise);
        gradient[0] += (float)(error * x / SAMPLES);
        gradient[1] += (float)(error / SAMPLES);
    }
    xylem_status status = xylem_allreduce(comm, gradient, gradient, WEIGHTS, XYLEM_FLOAT32, XYLEM_SUM, NULL);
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

static void replace(xylem_comm **comm, xylem_comm *successor)
{
    xylem_comm_destroy(*comm);
    *comm = successor;
}

/* Goes back to the earliest step that any rank has yet to finish, and hands rank 0's model to all. Newcomers
 * come last, so rank 0 has one, and they hold nobody back. */
static xylem_status share_model(xylem_comm *comm, struct model *model)
{
    int64_t earliest;
    xylem_status status = xylem_allreduce(comm, &model->step, &earliest, 1, XYLEM_INT64, XYLEM_MIN, NULL);
    struct model shared = *model;
    if (status == XYLEM_OK)
        status = xylem_broadcast(comm, &shared, sizeof shared, XYLEM_UINT8, 0, NULL);
    if (status != XYLEM_OK)
        return status;
    *model = shared;
    model->step = earliest;
    return XYLEM_OK;
}

/* If no replacement comes, the survivors take over the lost rank's share. */
static xylem_status take_in_replacements(xylem_comm **comm, struct model *model)
{
    xylem_comm *grown = NULL;
    xylem_status status = share_model(*comm, model);
    int missing = (int)model->full_size - xylem_comm_size(*comm);
    if (status == XYLEM_OK && missing > 0)
        status = xylem_comm_grow(*comm, NULL, missing, seconds_for_replacements, &grown);
    if (!grown)
        return status;
    replace(comm, grown);
    return share_model(*comm, model);
}

static xylem_status recover(xylem_comm **comm, struct model *model)
{
    xylem_status status;
    int before = xylem_comm_rank(*comm);
    do {
        fprintf(stderr, "%s\n", xylem_last_error());
        xylem_comm *survivors;
        status = xylem_comm_shrink(*comm, &survivors);
        if (status != XYLEM_OK)
            return status;
        replace(comm, survivors);
        status = take_in_replacements(comm, model);
    } while (is_loss_of_a_rank(status));
    if (status == XYLEM_OK)
        printf("rank %d goes on as rank %d of %d, from step %d\n", before, xylem_comm_rank(*comm),
               xylem_comm_size(*comm), (int)model->step);
    return status;
}

int main(int argc, char **argv)
{
    xylem_comm *comm;
    bool is_new = argc == 2 && strcmp(argv[1], "join") == 0;
    xylem_status status = is_new ? xylem_comm_join(NULL, &comm) : xylem_comm_create(NULL, &comm);
    struct model model = {.step = is_new ? INT64_MAX : 0, .full_size = xylem_comm_size(comm)};
    if (status == XYLEM_OK && is_new && is_loss_of_a_rank(status = share_model(comm, &model)))
        status = recover(&comm, &model);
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
        printf("rank %d has learnt y = %.17g x %+.17g\n", xylem_comm_rank(comm), weights[0], weights[1]);
    else
        fprintf(stderr, "%s\n", xylem_last_error());
    xylem_comm_destroy(comm);
    return status == XYLEM_OK ? EXIT_SUCCESS : EXIT_FAILURE;
}
