/* Groups of 100,000 members, from one job and from two, are searched and combined correctly, and a
 * regular one keeps no list.
 *
 * run: unit
 */
#include "ompi/group/group.h"
#include "test/support/check.h"

enum { SIZE = 100000 };

int main(void)
{
    ompi_group_t *first_job = ompi_group_span(opal_name(7, 0), SIZE, NULL);
    ompi_group_t *second_job = ompi_group_span(opal_name(9, 0), SIZE, NULL);
    ompi_group_t *odd = NULL;
    CHECK(!ompi_group_range_incl(first_job, 1, (int[][3]){{SIZE - 1, 0, -2}}, &odd, false));
    CHECK(!odd->names);

    ompi_group_t *mixed = ompi_group_union(odd, second_job);
    CHECK_EQUAL(mixed->size, SIZE / 2 + SIZE);
    for (uint32_t rank = 0; rank < SIZE; rank++) {
        int place = rank % 2 ? (int) (SIZE - 1 - rank) / 2 : MPI_UNDEFINED;
        CHECK_EQUAL(ompi_group_find(odd, opal_name(7, rank)), place);
        CHECK_EQUAL(ompi_group_find(mixed, opal_name(7, rank)), place);
        CHECK_EQUAL(ompi_group_find(mixed, opal_name(9, rank)), SIZE / 2 + rank);
        CHECK_EQUAL(ompi_group_find(odd, opal_name(9, rank)), MPI_UNDEFINED);
    }

    ompi_group_t *again = ompi_group_difference(mixed, second_job);
    CHECK_EQUAL(ompi_group_compare(again, odd), MPI_IDENT);
    CHECK_EQUAL(ompi_group_hash(again), ompi_group_hash(odd));
    CHECK(ompi_group_hash(first_job) != ompi_group_hash(second_job));

    ompi_group_t *groups[] = {first_job, second_job, odd, mixed, again};
    for (size_t i = 0; i < OPAL_COUNT_OF(groups); i++) {
        ompi_release(groups[i]);
    }
    return 0;
}
