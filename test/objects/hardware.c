/* Splitting by hardware follows each rank's binding at the time of the call.
 *
 * run: -n 3 --bind-to none
 */
#include "test/objects/members.h"

#include <sched.h>

static MPI_Group world;
static int rank;

static void check_split(int type, const char *key, const char *value, const char *expected)
{
    MPI_Comm comm;
    MPI_Info info = info_with(key, value);
    MPI_Comm_split_type(MPI_COMM_WORLD, type, -rank, info, &comm);
    MPI_Info_free(&info);
    CHECK_EQUAL(comm != MPI_COMM_NULL, expected != NULL);
    if (expected) {
        check_members(comm, world, expected, NULL);
        MPI_Comm_free(&comm);
    }
}

/* Rank 1 moves to one processor, and the others to a second. False if there is only one. */
static int bind_apart(void)
{
    cpu_set_t allowed;
    int processors[2] = {-1, -1};
    CHECK(sched_getaffinity(0, sizeof allowed, &allowed) == 0);
    for (int cpu = 0, found = 0; cpu < CPU_SETSIZE && found < 2; cpu++) {
        if (CPU_ISSET(cpu, &allowed)) {
            processors[found++] = cpu;
        }
    }
    if (processors[1] < 0) {
        return 0;
    }
    check_split(MPI_COMM_TYPE_HW_GUIDED, "mpi_hw_resource_type", "hwloc://PU", NULL);
    CPU_ZERO(&allowed);
    CPU_SET(processors[rank == 1], &allowed);
    /* Helper threads may run anywhere; the calling thread's binding is what counts. */
    CHECK(sched_setaffinity(0, sizeof allowed, &allowed) == 0);
    return 1;
}

static void check_bound(void)
{
    const char *expected = rank == 1 ? "1" : "20";
    check_split(MPI_COMM_TYPE_HW_GUIDED, "mpi_hw_resource_type", "hwloc://PU", expected);
    check_split(MPI_COMM_TYPE_RESOURCE_GUIDED, "mpi_hw_resource_type", "hwthread", expected);

    MPI_Comm comm;
    MPI_Info info = info_with("unused", "");
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_HW_UNGUIDED, -rank, info, &comm);
    check_members(comm, world, expected, NULL);
    char level[64] = "";
    MPI_Info_get_string(info, "mpi_hw_resource_type", &(int){sizeof level}, level, &(int){0});
    check_split(MPI_COMM_TYPE_HW_GUIDED, "mpi_hw_resource_type", level, expected);
    MPI_Info_free(&info);

    MPI_Comm none;
    MPI_Comm_split_type(comm, MPI_COMM_TYPE_HW_UNGUIDED, 0, MPI_INFO_NULL, &none);
    CHECK(none == MPI_COMM_NULL);
    MPI_Comm_free(&comm);

    MPI_Get_hw_resource_info(&info);
    check_info(info, "hwloc://PU", "true");
    MPI_Info_free(&info);
}

int main(void)
{
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    check_split(MPI_COMM_TYPE_SHARED, "unused", "", "210");
    check_split(rank == 1 ? MPI_UNDEFINED : MPI_COMM_TYPE_SHARED, "unused", "",
                rank == 1 ? NULL : "20");
    check_split(MPI_COMM_TYPE_HW_GUIDED, "mpi_hw_resource_type", "mpi_shared_memory", "210");
    check_split(MPI_COMM_TYPE_HW_GUIDED, "mpi_hw_resource_type", "abacus", NULL);
    check_split(MPI_COMM_TYPE_HW_GUIDED, "unused", "", NULL);
    check_split(MPI_COMM_TYPE_RESOURCE_GUIDED, "mpi_pset_name", "mpi://WORLD", "210");
    check_split(MPI_COMM_TYPE_RESOURCE_GUIDED, "mpi_pset_name", "mpi://SELF",
                (const char *[]){"0", "1", "2"}[rank]);
    if (bind_apart()) {
        check_bound();
    }
    MPI_Group_free(&world);
    MPI_Finalize();
    return 0;
}
