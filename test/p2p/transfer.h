/* One checked message from rank to rank, in any memory and with any spacing on either side. */
#pragma once

#include "test/support/check.h"
#include "test/support/memory.h"

enum { GUARD_BYTE = 0xa5, GUARD_BYTES = 32 };

/* Bytes in blocks of `block`, each followed by `gap`, starting `skew` into their allocation. */
typedef struct side {
    memory_kind_t kind;
    size_t block, gap; /* both zero for contiguous bytes */
    size_t skew;
} side_t;

/* A side's memory, with the count and datatype that cover `bytes` of it. */
typedef struct region {
    side_t side;
    size_t bytes, span;
    char *memory, *start;
    int count;
    MPI_Datatype datatype;
} region_t;

static inline int world_rank(void)
{
    int rank;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    return rank;
}

static inline int world_size(void)
{
    int size;
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    return size;
}

/* UCX neither cancels sends nor fills the buffer of a truncated receive. */
static inline bool uses_ucx(void)
{
    const char *pml = getenv("OMPI_MCA_pml");
    return pml && strcmp(pml, "ucx") == 0;
}

static inline size_t place_of(const side_t *side, size_t index)
{
    return side->skew + index + (side->block ? index / side->block * side->gap : 0);
}

/* What a region should hold once the first `bytes` of message `seed` are in it. */
static inline unsigned char *region_image(const region_t *region, size_t bytes, unsigned seed)
{
    unsigned char *image = malloc(region->span);
    memset(image, GUARD_BYTE, region->span);
    for (size_t i = 0; i < bytes; i++) {
        image[place_of(&region->side, i)] = (unsigned char) ((i + seed) * 2654435761U >> 17);
    }
    return image;
}

static inline MPI_Datatype spaced_bytes(const side_t *side, size_t bytes)
{
    size_t blocks = bytes / side->block;
    MPI_Datatype parts[2] = {MPI_DATATYPE_NULL, MPI_BYTE};
    MPI_Datatype whole;
    MPI_Type_vector((int) blocks, (int) side->block, (int) (side->block + side->gap), MPI_BYTE,
                    &parts[0]);
    MPI_Type_create_struct(2, (int[]){1, (int) (bytes % side->block)},
                           (MPI_Aint[]){0, (MPI_Aint) (blocks * (side->block + side->gap))}, parts,
                           &whole);
    MPI_Type_commit(&whole);
    MPI_Type_free(&parts[0]);
    return whole;
}

/* Room for `bytes`, of which the first `filled` hold message `seed`. */
static inline region_t region_new(side_t side, size_t bytes, size_t filled, unsigned seed)
{
    region_t region = {.side = side,
                       .bytes = bytes,
                       .span = place_of(&side, bytes) + GUARD_BYTES,
                       .count = side.block ? 1 : (int) bytes,
                       .datatype = side.block ? spaced_bytes(&side, bytes) : MPI_BYTE};
    unsigned char *image = region_image(&region, filled, seed);
    region.memory = memory_duplicate(side.kind, image, region.span);
    region.start = region.memory + side.skew;
    free(image);
    return region;
}

static inline void region_check(const region_t *region, size_t bytes, unsigned seed)
{
    unsigned char *expected = region_image(region, bytes, seed);
    unsigned char *actual = malloc(region->span);
    memory_read(actual, region->memory, region->span);
    CHECK_THAT(memcmp(actual, expected, region->span) == 0,
               "message %u of %zu bytes is wrong in %s memory with blocks of %zu", seed, bytes,
               memory_kind_name(region->side.kind), region->side.block);
    free(actual);
    free(expected);
}

static inline void region_free(region_t *region)
{
    if (region->side.block) {
        MPI_Type_free(&region->datatype);
    }
    memory_free(region->memory);
}

typedef struct transfer {
    int source, destination;
    side_t from, to;
    size_t bytes, room;
    bool synchronous;
    bool unexpected; /* the message arrives before its receive is posted */
} transfer_t;

static inline void transfer_check(const transfer_t *transfer, const region_t *in, unsigned seed,
                                  int error, const MPI_Status *status)
{
    size_t stored = transfer->bytes < transfer->room ? transfer->bytes : transfer->room;
    int count;
    CHECK_CLASS(error, stored < transfer->bytes ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
    MPI_Get_count(status, MPI_BYTE, &count);
    CHECK_EQUAL(count, stored);
    CHECK_EQUAL(status->MPI_SOURCE, transfer->source);
    CHECK_EQUAL(status->MPI_TAG, 5);
    if (stored == transfer->bytes || !uses_ucx()) {
        region_check(in, stored, seed);
    }
}

/* Every rank calls this alike. MPI_COMM_WORLD must return its errors. */
static inline void transfer_run(const transfer_t *transfer)
{
    static unsigned seed;
    bool sends = world_rank() == transfer->source;
    bool receives = world_rank() == transfer->destination;
    MPI_Request send = MPI_REQUEST_NULL;
    MPI_Request receive = MPI_REQUEST_NULL;
    region_t out = {0};
    region_t in = {0};
    seed++;
    if (receives) {
        in = region_new(transfer->to, transfer->room, 0, seed);
    }
    if (receives && !transfer->unexpected) {
        MPI_Irecv(in.start, in.count, in.datatype, transfer->source, 5, MPI_COMM_WORLD, &receive);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    if (sends) {
        out = region_new(transfer->from, transfer->bytes, transfer->bytes, seed);
        CHECK_CLASS((transfer->synchronous ? MPI_Issend : MPI_Isend)(
                        out.start, out.count, out.datatype, transfer->destination, 5,
                        MPI_COMM_WORLD, &send),
                    MPI_SUCCESS);
    }
    if (receives) {
        MPI_Status status;
        if (transfer->unexpected) {
            MPI_Probe(transfer->source, 5, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            MPI_Irecv(in.start, in.count, in.datatype, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD,
                      &receive);
        }
        transfer_check(transfer, &in, seed, MPI_Wait(&receive, &status), &status);
        region_free(&in);
    }
    if (sends) {
        CHECK_CLASS(MPI_Wait(&send, MPI_STATUS_IGNORE), MPI_SUCCESS);
        region_check(&out, transfer->bytes, seed);
        region_free(&out);
    }
}
