/* A locked operation finishes while its target makes no MPI call: on mapped memory, and on any
 * memory with the progress thread. Shared windows are laid out as the standard says.
 *
 * run: -n 3
 * run: -n 2 --mca opal_progress_thread 1 -- thread
 */
#include "test/rma/windows.h"

#include <sched.h>

/* The target watches its own memory, which is a race by design. */
__attribute__((no_sanitize("thread"))) static void await_value(const volatile int *word, int value)
{
    while (*word != value) {
        sched_yield();
    }
}

static void target_stays_outside(int flavor)
{
    window_t window = window_new(flavor, MEMORY_HOST, 2);
    if (rank == 0) {
        await_value(&window.base[1], ranks - 1);
    } else {
        int one = 1, seen = -1;
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window.win);
        MPI_Fetch_and_op(&one, &seen, MPI_INT, 0, place(&window, 0, 0), MPI_SUM, window.win);
        MPI_Win_unlock(0, window.win);
        CHECK(seen >= 0 && seen < ranks - 1);
        MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window.win);
        MPI_Accumulate(&one, 1, MPI_INT, 0, place(&window, 0, 1), 1, MPI_INT, MPI_SUM, window.win);
        MPI_Win_unlock(0, window.win);
    }
    window_free(&window);
}

/* Rank r has r bytes, so rank 0 has none. */
static void check_shared_layout(void)
{
    char *base, *first, *side;
    MPI_Win win;
    MPI_Aint size;
    int unit;
    MPI_Win_allocate_shared(rank, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &win);
    MPI_Win_lock_all(MPI_MODE_NOCHECK, win);
    memset(base, 'a' + rank, (size_t) rank);
    MPI_Win_sync(win);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Win_sync(win);
    MPI_Win_shared_query(win, 0, &size, &unit, &first);
    CHECK(size == 0 && !first);
    MPI_Win_shared_query(win, MPI_PROC_NULL, &size, &unit, &first);
    CHECK_EQUAL(size, 1);
    for (int other = 1; other < ranks; other++) {
        MPI_Win_shared_query(win, other, &size, &unit, &side);
        CHECK_EQUAL(size, other);
        CHECK_EQUAL(side - first, other * (other - 1) / 2);
        CHECK_EQUAL(side[other - 1], 'a' + other);
    }
    MPI_Win_unlock_all(win);
    MPI_Win_free(&win);
}

static void check_alignment(void)
{
    void *base;
    MPI_Win win;
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "mpi_minimum_memory_alignment", "65536");
    MPI_Win_allocate(100, 1, info, MPI_COMM_WORLD, &base, &win);
    CHECK_EQUAL((uintptr_t) base % 65536, 0);
    MPI_Info_free(&info);
    MPI_Win_free(&win);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    join_world();
    if (argc > 1) {
        target_stays_outside(MPI_WIN_FLAVOR_CREATE);
        target_stays_outside(MPI_WIN_FLAVOR_DYNAMIC);
    } else {
        target_stays_outside(MPI_WIN_FLAVOR_ALLOCATE);
        target_stays_outside(MPI_WIN_FLAVOR_SHARED);
        check_shared_layout();
        check_alignment();
    }
    return MPI_Finalize();
}
