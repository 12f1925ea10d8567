/* Partitioned requests pair in order, and deliver early partitions however each side cuts them.
 *
 * run: -n 2 -- host
 * run: gpu -n 2 -- device
 */
#include "test/p2p/transfer.h"

enum { SEND_PARTS = 6, RECEIVE_PARTS = 4, BLOCK = 5, CHANNELS = 3, ROUNDS = 3, TAG = 9 };

typedef struct channel {
    region_t region;
    MPI_Request request;
} channel_t;

/* The sender has plain bytes, and the receiver spaced blocks that its partitions do not end with.
 */
static channel_t open_channel(memory_kind_t kind, size_t bytes)
{
    channel_t channel;
    if (world_rank() == 0) {
        channel.region = region_new((side_t){.kind = kind}, bytes, 0, 0);
        MPI_Psend_init(channel.region.start, SEND_PARTS, (int) bytes / SEND_PARTS, MPI_BYTE, 1, TAG,
                       MPI_COMM_WORLD, MPI_INFO_NULL, &channel.request);
        return channel;
    }
    side_t side = {.kind = kind, .block = BLOCK, .gap = 3};
    size_t part = bytes / RECEIVE_PARTS;
    MPI_Datatype blocks = spaced_bytes(&side, part);
    MPI_Datatype item;
    MPI_Type_create_resized(blocks, 0, (MPI_Aint) place_of(&side, part), &item);
    MPI_Type_commit(&item);
    channel.region = region_new(side, bytes, 0, 0);
    MPI_Precv_init(channel.region.start, RECEIVE_PARTS, 1, item, 0, TAG, MPI_COMM_WORLD,
                   MPI_INFO_NULL, &channel.request);
    MPI_Type_free(&item);
    MPI_Type_free(&blocks);
    return channel;
}

static void send_round(channel_t *channel, unsigned seed)
{
    unsigned char *image = region_image(&channel->region, channel->region.bytes, seed);
    memory_write(channel->region.memory, image, channel->region.span);
    free(image);
    MPI_Pready_list(2, (int[]){5, 4}, channel->request);
    CHECK_CLASS(MPI_Pready(4, channel->request), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Pready(SEND_PARTS, channel->request), MPI_ERR_ARG);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Pready_range(0, 2, channel->request);
    MPI_Pready(3, channel->request);
    CHECK_CLASS(MPI_Wait(&channel->request, MPI_STATUS_IGNORE), MPI_SUCCESS);
}

static void receive_round(channel_t *channel, unsigned seed)
{
    MPI_Status status;
    int flag = 0;
    while (!flag) {
        MPI_Parrived(channel->request, 3, &flag);
    }
    MPI_Parrived(channel->request, 2, &flag);
    CHECK(!flag);
    MPI_Barrier(MPI_COMM_WORLD);
    CHECK_CLASS(MPI_Wait(&channel->request, &status), MPI_SUCCESS);
    MPI_Get_count(&status, MPI_BYTE, &flag);
    CHECK(status.MPI_SOURCE == 0 && status.MPI_TAG == TAG && flag == (int) channel->region.bytes);
    region_check(&channel->region, channel->region.bytes, seed);
}

int main(int argc, char **argv)
{
    memory_kind_t kind = argc > 1 && strcmp(argv[1], "device") == 0 ? MEMORY_DEVICE : MEMORY_HOST;
    if (kind == MEMORY_DEVICE) {
        memory_require_device();
    }
    MPI_Init(&argc, &argv);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    channel_t channels[CHANNELS];
    for (int i = 0; i < CHANNELS; i++) {
        channels[i] = open_channel(kind, (size_t[]){0, 60, 240000}[i]);
    }
    for (unsigned round = 0; round < ROUNDS; round++) {
        for (int i = 0; i < CHANNELS; i++) {
            MPI_Start(&channels[i].request);
        }
        for (unsigned i = CHANNELS; i-- > 0;) {
            (world_rank() == 0 ? send_round : receive_round)(&channels[i], CHANNELS * round + i);
        }
    }
    for (int i = 0; i < CHANNELS; i++) {
        MPI_Request_free(&channels[i].request);
        region_free(&channels[i].region);
    }
    return MPI_Finalize();
}
