/* The buddy allocator never overlaps blocks, and refuses only when no aligned gap is left.
 *
 * run: unit standin
 */
#include "opal/mca/accelerator/cuda/buddy.h"
#include "test/support/check.h"

enum { UNIT = 256, UNITS = 64, HOLDERS = 12 };

static bool taken[UNITS];

static bool is_gap(size_t first, size_t units)
{
    return !memchr(taken + first, true, units);
}

static bool has_gap(size_t units)
{
    for (size_t first = 0; first + units <= UNITS; first += units) {
        if (is_gap(first, units)) {
            return true;
        }
    }
    return false;
}

int main(void)
{
    cuda_buddy_t buddy;
    cuda_buddy_open(&buddy, (size_t) UNITS * UNIT, UNIT);
    struct {
        size_t offset, units;
    } blocks[HOLDERS] = {0};
    random_t generator = {3};
    for (int step = 0; step < 20000; step++) {
        size_t *offset = &blocks[step % HOLDERS].offset;
        size_t *units = &blocks[step % HOLDERS].units;
        if (*units && random_below(&generator, 2)) {
            cuda_buddy_give(&buddy, *offset);
            memset(taken + *offset / UNIT, false, *units);
            *units = 0;
        } else if (!*units) {
            size_t wanted = (size_t) 1 << random_below(&generator, 8);
            size_t bytes = wanted * UNIT - random_below(&generator, wanted * UNIT / 2);
            bool given = cuda_buddy_take(&buddy, bytes, offset);
            CHECK_EQUAL(given, has_gap(wanted));
            if (given) {
                CHECK(*offset % (wanted * UNIT) == 0 && is_gap(*offset / UNIT, wanted));
                memset(taken + *offset / UNIT, true, wanted);
                *units = wanted;
            }
        }
        CHECK_EQUAL(cuda_buddy_is_unused(&buddy), is_gap(0, UNITS));
    }
    cuda_buddy_close(&buddy);
    return 0;
}
