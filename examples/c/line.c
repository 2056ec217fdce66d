/* Fits a line to points that each site keeps to itself.
 *
 *     cc line.c -o line $(pkg-config --cflags --libs flurry)
 *     ./line line.safetensors                                  # writes the starting weights
 *     fl_sim line.yaml --processes -- ./line
 */
#include <flurry.h>
#include <stdio.h>

enum { POINTS = 50 };

static void print_line(const char *line, void *context) {
    fprintf(context, "%s\n", line);
}

/* One step of gradient descent on this site's stretch of y = 3x - 1. Returns the loss before it. */
static double train(float line[2], const flurry_job *job) {
    double loss = 0;
    double gradient[2] = {0};
    for (int i = 0; i < POINTS; i++) {
        double x = 2 * ((double)job->trainer + (double)i / POINTS) / (double)job->trainers - 1;
        double miss = line[0] * x + line[1] - (3 * x - 1);
        loss += miss * miss / POINTS;
        gradient[0] += miss * x / POINTS;
        gradient[1] += miss / POINTS;
    }
    line[0] -= (float)gradient[0];
    line[1] -= (float)gradient[1];
    return loss;
}

static flurry_status take_part(flurry_client *client, float line[2]) {
    const flurry_job *job = NULL;
    const flurry_round *round = NULL;
    flurry_status status = flurry_open(client, &job);
    if (status == FLURRY_OK)
        status = flurry_connect(client, POINTS, 0);
    while (status == FLURRY_OK || status == FLURRY_AGAIN) {
        status = flurry_next(client, FLURRY_FOREVER, &round);
        if (status != FLURRY_OK)
            continue;
        if (round->task == FLURRY_FINISHED) {
            printf("slope %.3f, intercept %.3f\n", line[0], line[1]);
            break;
        }
        flurry_report(client, "loss", train(line, job), POINTS);
        status = flurry_send(client);
    }
    return status;
}

int main(int argc, char **argv) {
    float line[2] = {0};
    flurry_client *client = flurry_new();
    if (!client)
        return FLURRY_FAILED;
    flurry_on_log(client, print_line, stderr);
    flurry_status status = flurry_bind(client, "line", "F32", 1, (int64_t[]){2}, line);
    if (status == FLURRY_OK)
        status = argc > 1 ? flurry_save(client, argv[1]) : take_part(client, line);
    if (status != FLURRY_OK)
        fprintf(stderr, "%s\n", flurry_error(client));
    flurry_close(client);
    return (int)status;
}
