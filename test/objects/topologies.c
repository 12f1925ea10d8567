/* Grids and graphs report the neighbours that were worked out by hand, and MPI_Dims_create finds
 * the shape that a search of all shapes finds.
 *
 * run: -n 7
 */
#include "test/objects/members.h"

#define CHECK_INTS(actual, ...) \
    CHECK(memcmp(actual, (int[]){__VA_ARGS__}, sizeof((int[]){__VA_ARGS__})) == 0)

static MPI_Group world;
static int rank;

static int kind_of(MPI_Comm comm)
{
    int kind = 0;
    MPI_Topo_test(comm, &kind);
    return kind;
}

static int least_spread(int count)
{
    int least = count;
    for (int a = 1; a <= count; a++) {
        for (int b = 1; b <= a && count % a == 0; b++) {
            int c = count / a / b;
            if (a * b * c == count && c <= b && a - c < least) {
                least = a - c;
            }
        }
    }
    return least;
}

static void check_dims(void)
{
    for (int count = 1 + rank; count < 1500; count += 7) {
        int dims[3] = {0};
        MPI_Dims_create(count, 3, dims);
        CHECK(dims[0] >= dims[1] && dims[1] >= dims[2]);
        CHECK_EQUAL(dims[0] * dims[1] * dims[2], count);
        CHECK_EQUAL(dims[0] - dims[2], least_spread(count));
    }
    int fixed[] = {0, 3, 0};
    MPI_Dims_create(6, 3, fixed);
    CHECK_INTS(fixed, 2, 3, 1);
    int tied[3] = {0};
    MPI_Dims_create(5040, 3, tied);
    CHECK_INTS(tied, 21, 16, 15);
    int tied_inside[5] = {0};
    MPI_Dims_create(98784, 5, tied_inside);
    CHECK_INTS(tied_inside, 14, 14, 9, 8, 7);
    int many[40] = {0};
    MPI_Dims_create(2095133040, 40, many); /* the int with the most divisors */
    CHECK_INTS(many, 19, 17, 13, 11, 7, 5, 3, 3, 3, 3, 2, 2, 2, 2, 1, 1);
    CHECK_CLASS(MPI_Dims_create(7, 2, (int[]){2, 0}), MPI_ERR_DIMS);
    CHECK_CLASS(MPI_Dims_create(8, 2, (int[]){2, 2}), MPI_ERR_DIMS);
}

static void check_slices(MPI_Comm grid)
{
    MPI_Comm slice;
    int numbers[3];
    MPI_Cart_sub(grid, (int[]){0, 1}, &slice);
    check_members(slice, world, rank < 3 ? "012" : "345", NULL);
    MPI_Cart_get(slice, 1, &numbers[0], &numbers[1], &numbers[2]);
    CHECK_INTS(numbers, 3, 1, rank % 3);
    MPI_Comm_free(&slice);
    MPI_Cart_sub(grid, (int[]){1, 0}, &slice);
    check_members(slice, world, (const char *[]){"03", "14", "25"}[rank % 3], NULL);
    MPI_Comm_free(&slice);
    MPI_Cart_sub(grid, (int[]){0, 0}, &slice);
    MPI_Cartdim_get(slice, &numbers[0]);
    MPI_Comm_size(slice, &numbers[1]);
    CHECK_INTS(numbers, 0, 1);
    MPI_Comm_free(&slice);
}

static void check_grid(void)
{
    MPI_Comm original;
    int numbers[6];
    CHECK_CLASS(MPI_Cart_create(MPI_COMM_WORLD, 2, (int[]){2, 4}, (int[]){0, 0}, 0, &original),
                MPI_ERR_DIMS);
    MPI_Cart_map(MPI_COMM_WORLD, 2, (int[]){2, 3}, (int[]){0, 1}, numbers);
    CHECK_INTS(numbers, rank < 6 ? rank : MPI_UNDEFINED);
    MPI_Cart_create(MPI_COMM_WORLD, 2, (int[]){2, 3}, (int[]){0, 1}, 1, &original);
    CHECK_EQUAL(original == MPI_COMM_NULL, rank == 6);
    if (rank == 6) {
        return;
    }
    MPI_Comm grid;
    MPI_Comm_dup(original, &grid);
    MPI_Comm_free(&original);
    CHECK_EQUAL(kind_of(grid), MPI_CART);
    MPI_Cart_get(grid, 2, numbers, numbers + 2, numbers + 4);
    CHECK_INTS(numbers, 2, 3, 0, 1, rank / 3, rank % 3);
    MPI_Cart_coords(grid, 5, 2, numbers);
    MPI_Cart_rank(grid, (int[]){1, -5}, &numbers[2]);
    CHECK_INTS(numbers, 1, 2, 4);
    MPI_Cart_shift(grid, 0, 1, &numbers[0], &numbers[1]);
    CHECK_INTS(numbers, rank < 3 ? MPI_PROC_NULL : rank - 3, rank < 3 ? rank + 3 : MPI_PROC_NULL);
    MPI_Cart_shift(grid, 1, -4, &numbers[0], &numbers[1]);
    CHECK_INTS(numbers, (int[]){1, 2, 0, 4, 5, 3}[rank], (int[]){2, 0, 1, 5, 3, 4}[rank]);
    CHECK_CLASS(MPI_Cart_rank(grid, (int[]){2, 0}, numbers), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Graphdims_get(grid, numbers, numbers), MPI_ERR_TOPOLOGY);
    check_slices(grid);
    MPI_Comm_free(&grid);
}

static void check_graph(void)
{
    MPI_Comm graph;
    const int index[] = {2, 3, 4, 6};
    const int edges[] = {1, 3, 0, 3, 0, 2};
    CHECK_CLASS(MPI_Graph_create(MPI_COMM_WORLD, 3, index, edges, 0, &graph), MPI_ERR_RANK);
    MPI_Graph_create(MPI_COMM_WORLD, 4, index, edges, 0, &graph);
    CHECK_EQUAL(graph == MPI_COMM_NULL, rank >= 4);
    if (rank >= 4) {
        return;
    }
    check_members(graph, world, "0123", NULL);
    CHECK_EQUAL(kind_of(graph), MPI_GRAPH);
    int numbers[12] = {0};
    MPI_Graphdims_get(graph, &numbers[0], &numbers[1]);
    MPI_Graph_get(graph, 4, 5, numbers + 2, numbers + 6);
    CHECK_INTS(numbers, 4, 6, 2, 3, 4, 6, 1, 3, 0, 3, 0, 0);
    MPI_Graph_neighbors_count(graph, 3, numbers);
    MPI_Graph_neighbors(graph, 3, 2, numbers + 1);
    CHECK_INTS(numbers, 2, 0, 2);
    MPI_Comm_free(&graph);
}

/* Each rank points at the next two, with the weights 10 * rank + 1 and + 2. */
static void check_ring(MPI_Comm graph, int weighted)
{
    int numbers[8] = {0};
    CHECK_EQUAL(kind_of(graph), MPI_DIST_GRAPH);
    MPI_Dist_graph_neighbors_count(graph, &numbers[0], &numbers[1], &numbers[2]);
    CHECK_INTS(numbers, 2, 2, weighted);
    MPI_Dist_graph_neighbors(graph, 2, numbers, weighted ? numbers + 2 : MPI_UNWEIGHTED, 2,
                             numbers + 4, weighted ? numbers + 6 : MPI_UNWEIGHTED);
    CHECK(numbers[0] != numbers[1]);
    for (int i = 0; i < 2; i++) {
        int distance = (rank + 7 - numbers[i]) % 7;
        CHECK(distance == 1 || distance == 2);
        CHECK_EQUAL(numbers[4 + i], (rank + 1 + i) % 7);
        CHECK(!weighted || numbers[2 + i] == 10 * numbers[i] + distance);
        CHECK(!weighted || numbers[6 + i] == 10 * rank + 1 + i);
    }
    MPI_Comm_free(&graph);
}

static void check_distributed(void)
{
    MPI_Comm graph;
    int before[] = {(rank + 6) % 7, (rank + 5) % 7};
    int after[] = {(rank + 1) % 7, (rank + 2) % 7};
    MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 2, before,
                                   (int[]){10 * before[0] + 1, 10 * before[1] + 2}, 2, after,
                                   (int[]){10 * rank + 1, 10 * rank + 2}, MPI_INFO_NULL, 0, &graph);
    check_ring(graph, 1);
    MPI_Dist_graph_create(MPI_COMM_WORLD, 1, &rank, (int[]){2}, after, MPI_UNWEIGHTED,
                          MPI_INFO_NULL, 0, &graph);
    check_ring(graph, 0);

    int sources[7];
    int degrees[7];
    int destinations[14];
    int weights[14];
    for (int edge = 0; edge < 14; edge++) {
        sources[edge / 2] = edge / 2;
        degrees[edge / 2] = 2;
        destinations[edge] = (edge / 2 + 1 + edge % 2) % 7;
        weights[edge] = 10 * (edge / 2) + 1 + edge % 2;
    }
    MPI_Dist_graph_create(MPI_COMM_WORLD, rank == 3 ? 7 : 0, sources, degrees, destinations,
                          rank == 3 ? weights : MPI_WEIGHTS_EMPTY, MPI_INFO_NULL, 1, &graph);
    check_ring(graph, 1);
}

int main(void)
{
    MPI_Init(NULL, NULL);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    CHECK_EQUAL(kind_of(MPI_COMM_WORLD), MPI_UNDEFINED);
    check_dims();
    check_grid();
    check_graph();
    check_distributed();
    MPI_Group_free(&world);
    MPI_Finalize();
    return 0;
}
