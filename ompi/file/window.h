/* A stretch of a file in memory, where many small pieces cost one system call.
 *
 * A window serves for writing or for reading, and moves from one stretch to the next. The regions
 * that are passed ascend and lie within it. Reading and writing let go of the lock.
 */
#pragma once

#include "ompi/file/posix.h"
#include "ompi/file/region.h"

/* Reading or writing this many bytes of a gap costs about as much as one more system call. */
enum { OMPI_WORTHWHILE_GAP = 16384 };

/* Zeroed at first. */
typedef struct ompi_window {
    int64_t start, end;

    /* private */
    int64_t low, high; /* what has been put, or read, lies between these */
    bool is_read;
    char *data;
    char *marks; /* for each byte, all ones if it has been put, else zero */
    char *old;
    size_t capacity;
} ompi_window_t;

/* Moves it to a stretch, with nothing put or read. */
void ompi_window_move(ompi_window_t *window, int64_t start, int64_t end);
void ompi_window_free(ompi_window_t *window);

void ompi_window_put(ompi_window_t *window, const ompi_region_t *region, const char *data);

/* Writes what was put, and leaves the bytes in between as they are in the file. */
int ompi_window_flush(ompi_window_t *window, ompi_posix_t *posix);

/* Reads the stretch the first time. `*got` is short of the region at the end of the file. */
int ompi_window_get(ompi_window_t *window, ompi_posix_t *posix, const ompi_region_t *region,
                    char *data, size_t *got);
