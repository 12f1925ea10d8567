/* What bench/speed.c times: each case is a step, and the values that it must leave behind. */
#pragma once

#include <mpi.h>

#include <stdbool.h>
#include <stddef.h>

enum { POOL_BYTES = 256 << 20, MOST_SIZES = 6 };

typedef struct workload {
    int rank, ranks;
    bool on_device;
    float *source, *result; /* POOL_BYTES each, in the memory that is measured */
    float *mirror;          /* as much on the host */
    int count;              /* floats in one message */
    int salt;               /* changes the data between runs */
    MPI_Datatype layout;    /* of one message, or MPI_DATATYPE_NULL for `count` floats */
} workload_t;

extern workload_t workload;

typedef struct bench_case {
    const char *name;
    void (*step)(void);
    float (*expected)(size_t index); /* in the result */
    void (*make_layout)(void);       /* may be NULL */
    int messages;                    /* a step's time is divided by this */
    int span;                        /* floats touched for each in a message; 0 for one a rank */
    bool in_pairs;                   /* needs an even number of ranks */
    bool on_request;                 /* runs only when it is named */
    size_t sizes[MOST_SIZES];        /* bytes; zero after the last */
} bench_case_t;

/* Ends with {0}. */
extern const bench_case_t bench_cases[];

/* What a rank's source holds, and what a result holds until something arrives. */
float source_value(int rank, size_t index);
#define UNTOUCHED (-1.0F)

/* Between any two kinds of memory. Finished on return. */
void copy_floats(float *to, const float *from, size_t count);
