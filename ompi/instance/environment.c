/* Memory for the user, the clock and the library's version. */
#include "ompi/instance/environment.h"

#include "ompi/info/info.h"
#include "opal/util/clock.h"
#include "opal/util/hash.h"

#include <inttypes.h>
#include <stdlib.h>

/* What MPI_Alloc_mem has given out, so that any other address can be refused. */
static opal_hash_t blocks;

int ompi_alloc_mem(MPI_Aint size, const ompi_info_t *info, void *base_pointer)
{
    int64_t alignment = ompi_info_get_number(info, "mpi_minimum_memory_alignment", 0);
    if (alignment < OPAL_CACHE_LINE || (alignment & (alignment - 1))) {
        alignment = OPAL_CACHE_LINE;
    }
    void *block = NULL;
    if (posix_memalign(&block, (size_t) alignment, size ? (size_t) size : 1)) {
        return opal_fail(MPI_ERR_NO_MEM, "size is %" PRIdPTR ", and that much is not free", size);
    }
    opal_hash_put(&blocks, (uintptr_t) block, block);
    *(void **) base_pointer = block;
    return MPI_SUCCESS;
}

int ompi_free_mem(void *base)
{
    if (base && !opal_hash_remove(&blocks, (uintptr_t) base)) {
        return opal_fail(MPI_ERR_BASE, "base is %p, which MPI_Alloc_mem did not give", base);
    }
    free(base);
    return MPI_SUCCESS;
}

double ompi_wtime(void)
{
    return (double) opal_now() / OPAL_SECOND;
}

double ompi_wtick(void)
{
    struct timespec tick = {.tv_nsec = 1};
    clock_getres(CLOCK_MONOTONIC, &tick);
    return (double) tick.tv_sec + (double) tick.tv_nsec / OPAL_SECOND;
}

int ompi_get_library_version(char *version, int *length)
{
    return ompi_text_export("Opaline MPI " OPALINE_VERSION, MPI_MAX_LIBRARY_VERSION_STRING, version,
                            length);
}
