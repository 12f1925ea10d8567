/* Loads that have nothing to do with bandwidth, for any MPI. Each prints one figure. */
#include <mpi.h>

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

static int rank, ranks;

static void require(bool holds, const char *what)
{
    if (!holds) {
        fprintf(stderr, "strain: %s\n", what);
        MPI_Abort(MPI_COMM_WORLD, 3);
        exit(3);
    }
}

static double peak_mebibytes(void)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return (double) usage.ru_maxrss / 1024;
}

static double match_in_reverse(int count)
{
    int *values = calloc((size_t) count, sizeof *values);
    MPI_Request *requests = calloc((size_t) count, sizeof(MPI_Request));
    require(values && requests, "out of memory");
    for (int i = 0; rank == 0 && i < count; i++) {
        MPI_Irecv(&values[i], 1, MPI_INT, 1, i, MPI_COMM_WORLD, &requests[i]);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    double start = MPI_Wtime();
    for (int i = count - 1; rank == 1 && i >= 0; i--) {
        MPI_Send(&i, 1, MPI_INT, 0, i, MPI_COMM_WORLD);
    }
    MPI_Waitall(rank == 0 ? count : 0, requests, MPI_STATUSES_IGNORE);
    double seconds = MPI_Wtime() - start;
    for (int i = 0; rank == 0 && i < count; i++) {
        require(values[i] == i, "a message matched the wrong receive");
    }
    free(values);
    free(requests);
    return seconds;
}

static double flood(int count)
{
    double before = peak_mebibytes();
    for (long i = 0; rank == 1 && i < count; i++) {
        MPI_Send(&i, 1, MPI_LONG, 0, 0, MPI_COMM_WORLD);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    for (long i = 0; rank == 0 && i < count; i++) {
        long got;
        MPI_Recv(&got, 1, MPI_LONG, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        require(got == i, "messages overtook each other");
    }
    return peak_mebibytes() - before;
}

static double allreduces(int count)
{
    double start = MPI_Wtime();
    for (int i = 0; i < count; i++) {
        int sum = 1;
        MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
        require(sum == ranks, "a sum is wrong");
    }
    return MPI_Wtime() - start;
}

static double communicators(int count)
{
    double start = MPI_Wtime();
    for (int i = 0; i < count; i++) {
        MPI_Comm comm;
        int sum = 1;
        MPI_Comm_dup(MPI_COMM_WORLD, &comm);
        MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, comm);
        require(sum == ranks, "a sum is wrong");
        MPI_Comm_free(&comm);
    }
    return MPI_Wtime() - start;
}

static const struct load {
    const char *name;
    double (*run)(int count); /* gives rank 0's figure */
    const char *unit, *help;
} loads[] = {
    {"reverse", match_in_reverse, "s", "receives, matched in the opposite order"},
    {"flood", flood, "MiB", "8-byte messages before any receive; gives the receiver's growth"},
    {"allreduces", allreduces, "s", "small allreduces; try more ranks than cores"},
    {"communicators", communicators, "s", "communicators, each made, used once and freed"},
    {0},
};

int main(int argc, char **argv)
{
    const struct load *load = loads;
    while (load->name && (argc != 3 || strcmp(load->name, argv[1]) != 0)) {
        load++;
    }
    if (argc > 1 && !load->name) {
        fputs("usage: strain [LOAD COUNT]. With no load it only starts and stops.\n", stderr);
        for (load = loads; load->name; load++) {
            fprintf(stderr, "  %-14s COUNT %s\n", load->name, load->help);
        }
        return 2;
    }
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    allreduces(1);
    if (load->name) {
        int count = (int) strtol(argv[2], NULL, 10);
        require(ranks > 1 && count > 0, "a load needs two ranks and a positive count");
        double figure = load->run(count);
        if (rank == 0) {
            printf("%s %d %d %.4f %s\n", load->name, ranks, count, figure, load->unit);
        }
    }
    return MPI_Finalize();
}
