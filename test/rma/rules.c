/* A window's attributes and hints, and the error class of each broken rule.
 *
 * run: -n 2
 */
#include "test/rma/windows.h"

static int value;

static int put(const window_t *window, MPI_Aint displacement, int count)
{
    return MPI_Put(&value, 1, MPI_INT, 1 - rank, displacement, count, MPI_INT, window->win);
}

static void check_description(const window_t *window)
{
    int found, length, *number;
    void *base;
    MPI_Aint *size;
    MPI_Win_get_attr(window->win, MPI_WIN_BASE, &base, &found);
    CHECK(found && base == window->base);
    MPI_Win_get_attr(window->win, MPI_WIN_SIZE, &size, &found);
    CHECK_EQUAL(*size, 4 * sizeof(int));
    MPI_Win_get_attr(window->win, MPI_WIN_DISP_UNIT, &number, &found);
    CHECK_EQUAL(*number, sizeof(int));
    MPI_Win_get_attr(window->win, MPI_WIN_CREATE_FLAVOR, &number, &found);
    CHECK_EQUAL(*number, window->flavor);
    MPI_Win_get_attr(window->win, MPI_WIN_MODEL, &number, &found);
    CHECK_EQUAL(*number, MPI_WIN_UNIFIED);

    char text[MPI_MAX_OBJECT_NAME];
    MPI_Win_set_name(window->win, "halo");
    MPI_Win_get_name(window->win, text, &length);
    CHECK_TEXT(text, "halo");

    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "accumulate_ordering", "none");
    MPI_Win_set_info(window->win, info);
    MPI_Info_free(&info);
    MPI_Win_get_info(window->win, &info);
    length = sizeof text;
    MPI_Info_get_string(info, "accumulate_ordering", &length, text, &found);
    CHECK_TEXT(text, "none");
    MPI_Info_free(&info);
}

static void check_epochs(window_t *window)
{
    MPI_Win win = window->win;
    CHECK_CLASS(put(window, 0, 1), MPI_ERR_RMA_SYNC);
    CHECK_CLASS(MPI_Win_unlock(0, win), MPI_ERR_RMA_SYNC);
    CHECK_CLASS(MPI_Win_flush_all(win), MPI_ERR_RMA_SYNC);
    CHECK_CLASS(MPI_Win_complete(win), MPI_ERR_RMA_SYNC);
    CHECK_CLASS(MPI_Win_wait(win), MPI_ERR_RMA_SYNC);
    CHECK_CLASS(MPI_Win_lock(7, 0, 0, win), MPI_ERR_LOCKTYPE);
    CHECK_CLASS(MPI_Win_fence(1, win), MPI_ERR_ASSERT);

    MPI_Win_fence(0, win);
    MPI_Win_lock(MPI_LOCK_SHARED, rank, 0, win);
    CHECK_CLASS(MPI_Win_lock(MPI_LOCK_SHARED, rank, 0, win), MPI_ERR_RMA_SYNC);
    CHECK_CLASS(put(window, 0, 1), MPI_ERR_RMA_SYNC);
    CHECK_CLASS(MPI_Win_fence(0, win), MPI_ERR_RMA_SYNC);
    CHECK_CLASS(MPI_Win_free(&window->win), MPI_ERR_RMA_SYNC);
    MPI_Win_unlock(rank, win);
    CHECK_CLASS(put(window, 0, 1), MPI_ERR_RMA_SYNC);
}

static void check_operations(const window_t *window)
{
    MPI_Win win = window->win;
    MPI_Win_fence(0, win);
    CHECK_CLASS(put(window, 4, 1), MPI_ERR_RMA_RANGE);
    CHECK_CLASS(put(window, INTPTR_MAX, 1), MPI_ERR_RMA_RANGE);
    CHECK_CLASS(put(window, -1, 1), MPI_ERR_DISP);
    CHECK_CLASS(put(window, 0, 0), MPI_ERR_TRUNCATE);
    CHECK_CLASS(MPI_Put(&value, 1, MPI_INT, 2, 0, 1, MPI_INT, win), MPI_ERR_RANK);
    CHECK_CLASS(MPI_Accumulate(&value, 1, MPI_FLOAT, 0, 0, 1, MPI_FLOAT, MPI_BOR, win), MPI_ERR_OP);
    CHECK_CLASS(MPI_Accumulate(&value, 1, MPI_INT, 0, 0, 1, MPI_INT, MPI_NO_OP, win), MPI_ERR_OP);
    CHECK_CLASS(MPI_Compare_and_swap(&value, &value, &value, MPI_FLOAT, 0, 0, win), MPI_ERR_TYPE);
    CHECK_CLASS(MPI_Win_attach(win, &value, sizeof value), MPI_ERR_RMA_FLAVOR);
    CHECK_CLASS(MPI_Put(&value, 1, MPI_INT, MPI_PROC_NULL, 99, 1, MPI_INT, win), MPI_SUCCESS);
    CHECK_CLASS(MPI_Accumulate(NULL, 0, MPI_FLOAT, 0, 0, 0, MPI_FLOAT, MPI_BOR, win), MPI_SUCCESS);
    CHECK_CLASS(put(window, 3, 1), MPI_SUCCESS);
    CHECK_CLASS(MPI_Win_fence(0, win), MPI_SUCCESS);
}

/* A count that wraps round must not pass for a small one, nor part of an element for a whole. */
static void check_mismatches(const window_t *window)
{
    const MPI_Count wraps = ((MPI_Count) 1 << 62) + 1;
    MPI_Datatype sparse;
    MPI_Type_create_resized(MPI_INT, 0, (MPI_Aint) 1 << 62, &sparse);
    MPI_Type_commit(&sparse);
    int five[5] = {0};
    float real = 0;
    MPI_Win win = window->win;
    MPI_Win_fence(0, win);
    CHECK_CLASS(MPI_Put_c(&value, 1, MPI_INT, 0, 0, wraps, MPI_INT, win), MPI_ERR_COUNT);
    CHECK_CLASS(MPI_Put_c(&value, wraps, MPI_INT, 0, 0, 1, MPI_INT, win), MPI_ERR_COUNT);
    CHECK_CLASS(MPI_Get_c(&value, wraps, MPI_INT, 0, 0, 1, MPI_INT, win), MPI_ERR_COUNT);
    CHECK_CLASS(MPI_Put(five, 5, MPI_INT, 0, 0, 5, sparse, win), MPI_ERR_COUNT);
    CHECK_CLASS(MPI_Accumulate(five, 3, MPI_CHAR, 0, 0, 1, MPI_INT, MPI_SUM, win), MPI_ERR_TYPE);
    CHECK_CLASS(MPI_Accumulate(&real, 1, MPI_FLOAT, 0, 0, 1, MPI_INT, MPI_SUM, win), MPI_ERR_TYPE);
    CHECK_CLASS(MPI_Accumulate(five, 1, MPI_INT, 0, 0, 1, MPI_2INT, MPI_MAXLOC, win), MPI_ERR_TYPE);
    CHECK_CLASS(
        MPI_Get_accumulate(five, 1, MPI_INT, &real, 1, MPI_FLOAT, 0, 0, 1, MPI_INT, MPI_SUM, win),
        MPI_ERR_TYPE);
    CHECK_CLASS(MPI_Accumulate(five, 1, MPI_INT32_T, 0, 0, 1, MPI_INT, MPI_SUM, win), MPI_SUCCESS);
    CHECK_CLASS(MPI_Win_fence(0, win), MPI_SUCCESS);
    MPI_Type_free(&sparse);
}

/* Only the target knows what is attached, so the error comes with the synchronization. */
static void check_dynamic(void)
{
    enum { MANY = 5000 };
    static int many[MANY];
    window_t window = window_new(MPI_WIN_FLAVOR_DYNAMIC, MEMORY_HOST, 4);
    MPI_Win win = window.win;
    MPI_Aint start = place(&window, 1 - rank, 0);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    CHECK_CLASS(MPI_Win_attach(win, window.base + 1, 4), MPI_ERR_RMA_ATTACH);
    CHECK_CLASS(MPI_Win_detach(win, window.base + 1), MPI_ERR_BASE);

    MPI_Win_lock_all(0, win);
    MPI_Put(many, MANY, MPI_INT, 1 - rank, start, MANY, MPI_INT, win);
    CHECK_CLASS(MPI_Win_flush(1 - rank, win), MPI_ERR_RMA_RANGE);
    MPI_Get(many, 5, MPI_INT, 1 - rank, start, 5, MPI_INT, win);
    CHECK_CLASS(MPI_Win_flush(1 - rank, win), MPI_ERR_RMA_RANGE);
    value = 77 + rank;
    put(&window, place(&window, 1 - rank, 3), 1);
    CHECK_CLASS(MPI_Win_unlock_all(win), MPI_SUCCESS);
    MPI_Barrier(MPI_COMM_WORLD);
    CHECK_EQUAL(window.base[3], 78 - rank);
    CHECK_CLASS(MPI_Win_detach(win, window.base), MPI_SUCCESS);
    window_free(&window);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    join_world();
    for (int flavor = MPI_WIN_FLAVOR_CREATE; flavor <= MPI_WIN_FLAVOR_ALLOCATE; flavor++) {
        window_t window = window_new(flavor, MEMORY_HOST, 4);
        MPI_Win_set_errhandler(window.win, MPI_ERRORS_RETURN);
        check_description(&window);
        check_epochs(&window);
        check_operations(&window);
        check_mismatches(&window);
        window_free(&window);
    }
    check_dynamic();

    void *base;
    MPI_Win win;
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    CHECK_CLASS(
        MPI_Win_allocate((MPI_Aint) rank << 60, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &win),
        MPI_ERR_NO_MEM);
    return MPI_Finalize();
}
