/* Atomics and locks lose no update when every rank contends for the same words.
 *
 * run: -n 4
 * run: -n 3 --mca osc pt2pt
 * run: gpu -n 3 -- gpu
 */
#include "test/rma/windows.h"

enum { TICKETS, SWAPPED, GUARDED, TOTAL, PAIRS, INTS = PAIRS + 4, ROUNDS = 12 };

static int *cells; /* origin, result and comparand, in the origin's kind of memory */

static void set_cell(int index, int value)
{
    memory_write(&cells[index], &value, sizeof value);
}

static int cell(int index)
{
    int value;
    memory_read(&value, &cells[index], sizeof value);
    return value;
}

/* Returns the sum of the tickets that this rank drew. */
static int draw_tickets(const window_t *window)
{
    int sum = 0;
    set_cell(0, 1);
    MPI_Win_lock_all(0, window->win);
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Fetch_and_op(&cells[0], &cells[1], MPI_INT, 0, place(window, 0, TICKETS), MPI_SUM,
                         window->win);
        MPI_Win_flush_local(0, window->win);
        sum += cell(1);
    }
    MPI_Win_unlock_all(window->win);
    return sum;
}

static void count_by_swapping(const window_t *window)
{
    MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window->win);
    for (int done = 0, guess = 0; done < ROUNDS;) {
        set_cell(0, guess + 1);
        set_cell(2, guess);
        MPI_Compare_and_swap(&cells[0], &cells[2], &cells[1], MPI_INT, 0, place(window, 0, SWAPPED),
                             window->win);
        MPI_Win_flush(0, window->win);
        done += cell(1) == guess;
        guess = cell(1) == guess ? guess + 1 : cell(1);
    }
    MPI_Win_unlock(0, window->win);
}

static void count_under_lock(const window_t *window)
{
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window->win);
        MPI_Get(&cells[1], 1, MPI_INT, 0, place(window, 0, GUARDED), 1, MPI_INT, window->win);
        MPI_Win_flush_all(window->win);
        set_cell(0, cell(1) + 1);
        MPI_Put(&cells[0], 1, MPI_INT, 0, place(window, 0, GUARDED), 1, MPI_INT, window->win);
        MPI_Win_unlock(0, window->win);
    }
}

/* Pairs have padding, so they take the accumulate's other path. */
static void accumulate_under_fence(const window_t *window)
{
    struct {
        short value;
        int index;
    } pairs[2] = {{(short) (rank + 1), rank}, {(short) (ranks - rank), rank}};
    set_cell(0, rank + 1);
    MPI_Win_fence(0, window->win);
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Accumulate(&cells[0], 1, MPI_INT, 0, place(window, 0, TOTAL), 1, MPI_INT, MPI_SUM,
                       window->win);
    }
    MPI_Accumulate(pairs, 2, MPI_SHORT_INT, 0, place(window, 0, PAIRS), 2, MPI_SHORT_INT,
                   MPI_MAXLOC, window->win);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window->win);
}

static void contend(const window_t *window, memory_kind_t kind)
{
    cells = memory_allocate(kind, 3 * sizeof *cells);
    int tickets = draw_tickets(window), updates = ROUNDS * ranks;
    count_by_swapping(window);
    count_under_lock(window);
    MPI_Allreduce(MPI_IN_PLACE, &tickets, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    CHECK_EQUAL(tickets, updates * (updates - 1) / 2);
    accumulate_under_fence(window);
    memory_free(cells);
    if (rank == 0) {
        int values[INTS];
        window_read(window, values, 0, INTS);
        int expected[INTS] = {updates, updates,   updates, updates * (ranks + 1) / 2,
                              ranks,   ranks - 1, ranks,   0};
        for (int i = 0; i < INTS; i++) {
            CHECK_THAT(values[i] == expected[i], "word %d is %d, not %d", i, values[i],
                       expected[i]);
        }
    }
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    join_world();
    for_each_window(argc, argv, INTS, contend);
    return MPI_Finalize();
}
