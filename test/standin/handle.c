/* Opaque handles that are never reused, so that a stale one is caught where it is used. */
#include "test/standin/driver.h"

enum { INDEX_BITS = 18, MAX_HANDLES = 1 << INDEX_BITS };

static struct row {
    uintptr_t handle; /* a serial number above the row's index; zero in a free row */
    const handle_kind_t *kind;
    CUcontext context;
    void *object;
} rows[MAX_HANDLES];

static size_t row_count;
static uintptr_t serial;

void *handle_new(const handle_kind_t *kind, CUcontext context, void *object)
{
    size_t index = 0;
    while (index < row_count && rows[index].handle) {
        index++;
    }
    if (index == MAX_HANDLES) {
        driver_abort("too many handles at once for another %s", kind->name);
    }
    row_count += index == row_count;
    rows[index] = (struct row){++serial << INDEX_BITS | index, kind, context, object};
    return (void *) rows[index].handle;
}

static struct row *row_of(const handle_kind_t *kind, const void *handle)
{
    struct row *row = &rows[(uintptr_t) handle % MAX_HANDLES];
    if (!handle || row->handle != (uintptr_t) handle || row->kind != kind) {
        driver_abort("%p is not a %s, or it or its context has been destroyed", handle, kind->name);
    }
    return row;
}

void *handle_object(const handle_kind_t *kind, const void *handle)
{
    return row_of(kind, handle)->object;
}

CUcontext handle_context(const handle_kind_t *kind, const void *handle)
{
    return row_of(kind, handle)->context;
}

static void destroy_row(struct row *row)
{
    struct row was = *row;
    *row = (struct row){0};
    if (was.kind->destroy) {
        was.kind->destroy(was.object);
    }
}

void handle_destroy(const handle_kind_t *kind, const void *handle)
{
    destroy_row(row_of(kind, handle));
}

void handles_destroy_in(CUcontext context)
{
    for (size_t i = 0; i < row_count; i++) {
        if (rows[i].context == context) {
            destroy_row(&rows[i]);
        }
    }
}
