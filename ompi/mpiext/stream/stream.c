/* Makes and frees streams and their communicators. */

#include "ompi/mpiext/stream/stream.h"

#include "ompi/communicator/calls.h"
#include "ompi/errhandler/errhandler.h"
#include "ompi/info/info.h"
#include "ompi/instance/instance.h"
#include "ompi/mpiext/stream/allreduce.h"
#include "ompi/mpiext/stream/calls.h"
#include "ompi/mpiext/stream/comm.h"
#include "ompi/mpiext/stream/prequest.h"
#include "ompi/object/bad_argument.h"
#include "opal/mca/mca.h"
#include "opal/util/alloc.h"

#include <stdio.h>

/* No generic code looks a stream up, so its kind need not be among the others. */
static const ompi_object_kind_t STREAM_KIND = (ompi_object_kind_t) 0x0ba11e80;

static size_t window_size;
static int threads_kept;

static const opal_param_t params[] = {
    {"window", OPAL_PARAM_SIZE, &window_size, "2m",
     "Pinned memory for each stream, through which enqueued operations pass the device data "
     "that does not stay on the GPU",
     .minimum = 64, .maximum = INT64_MAX},
    {0},
};
OPAL_PARAMS(mpi_stream, params);

int ompi_info_set_hex(ompi_info_t *info, const char *key, const void *value, int size)
{
    char text[MPI_MAX_INFO_VAL];
    if (size > (MPI_MAX_INFO_VAL - 1) / 2) {
        return ompi_bad_range(MPI_ERR_INFO_VALUE, "value_size", size, MPI_MAX_INFO_VAL / 2);
    }
    text[0] = '\0';
    for (size_t i = 0; i < (size_t) size; i++) {
        snprintf(text + 2 * i, 3, "%02x", ((const unsigned char *) value)[i]);
    }
    return ompi_info_set(info, key, text);
}

static bool read_hex(const char *text, void *value, size_t size)
{
    if (!text || strlen(text) != 2 * size || strspn(text, "0123456789abcdefABCDEF") != 2 * size) {
        return false;
    }
    for (size_t i = 0; i < size; i++) {
        const char digits[] = {text[2 * i], text[2 * i + 1], '\0'};
        ((unsigned char *) value)[i] = (unsigned char) strtoul(digits, NULL, 16);
    }
    return true;
}

int ompi_gpu_query_support(int type, int *is_supported)
{
    if (type < MPIX_GPU_SUPPORT_CUDA || type > MPIX_GPU_SUPPORT_HIP) {
        return ompi_bad_number(MPI_ERR_ARG, "gpu_type", type, "must be an MPIX_GPU_SUPPORT_ value");
    }
    *is_supported =
        type == MPIX_GPU_SUPPORT_CUDA && ompi_instance.open && opal_accelerator_is_usable(NULL);
    return MPI_SUCCESS;
}

/* Returns a fault of the device, or else an error that the program has had no way to see. */
static int close_device(ompi_stream_t *stream)
{
    int error = ompi_answering_close(stream);
    stream->module->close(stream->device);
    stream->device = NULL;
    stream->site = NULL;
    ompi_images_close(stream);
    opal_decline(&stream->why_no_site, "a rank has no CUDA stream");
    return error ? error : stream->unseen_error;
}

/* Ends the program's hold. A communicator may keep the stream, which then must not keep one. */
static void give_up(ompi_stream_t *stream)
{
    ompi_release(stream->unseen_scope);
    stream->object.kind = OMPI_OBJECT_DEAD;
    ompi_release(stream);
}

/* What is enqueued on a stream that the program did not free must run before the ranks part. */
static int drain_all(ompi_session_t *session)
{
    if (!session) {
        OPAL_LIST_EACH (stream, &ompi_open_streams, ompi_stream_t, link) {
            stream->module->drain(stream->device);
        }
    }
    return MPI_SUCCESS;
}

static void close_all(void)
{
    for (; threads_kept > 0; threads_kept--) {
        opal_progress_thread_stop(false);
    }
    while (!opal_list_is_empty(&ompi_open_streams)) {
        ompi_stream_t *stream = OPAL_LIST_ITEM(ompi_open_streams.first, ompi_stream_t, link);
        close_device(stream);
        give_up(stream);
    }
    ompi_allreduces_close();
    ompi_prequests_close();
    ompi_aside_close();
    ompi_circuits_close();
    ompi_stream_comms_close();
    ompi_sites_close();
}

void ompi_streams_close_later(void)
{
    ompi_instance_at_close(close_all);
}

static int open_device(ompi_stream_t *stream, const ompi_info_t *info)
{
    void *handle;
    if (!read_hex(ompi_info_get(info, "value"), (void *) &handle, sizeof handle)) {
        return opal_fail(MPI_ERR_INFO_VALUE,
                         "the info key \"value\" must hold a cudaStream_t. Set it "
                         "with MPIX_Info_set_hex(info, \"value\", &stream, "
                         "sizeof stream).");
    }
    opal_reason_t why;
    stream->module = opal_stream_module(&why);
    if (!stream->module) {
        return opal_fail(MPI_ERR_UNSUPPORTED_OPERATION, "CUDA streams cannot be used: %s",
                         why.text);
    }
    ompi_streams_close_later();
    int error = ompi_aside_open();
    error = error ? error : stream->module->open(handle, window_size, &stream->device);
    if (error) {
        return error;
    }
    stream->site = ompi_site_of(&stream->device->near, &stream->why_no_site);
    if (stream->site && !stream->device->has_kernels) {
        stream->site = opal_decline(&stream->why_no_site, "the library's device memory is used up");
    }
    ompi_answering_open(stream);
    ompi_instance_at_finalize(drain_all);
    return MPI_SUCCESS;
}

static void destroy(ompi_object_t *object)
{
    free((void *) ((ompi_stream_t *) object)->replays.comms);
    free(object);
}

static ompi_stream_t *new_stream(void)
{
    ompi_stream_t *stream = opal_alloc(1, sizeof(ompi_stream_t));
    ompi_object_init(&stream->object, STREAM_KIND, destroy);
    opal_decline(&stream->why_no_site, "a rank has no CUDA stream");
    return stream;
}

int ompi_stream_create(const ompi_info_t *info, MPIX_Stream *handle)
{
    *handle = MPIX_STREAM_NULL;
    const char *type = ompi_info_get(info, "type");
    if (type && strcmp(type, "cudaStream_t") != 0) {
        return opal_fail(MPI_ERR_INFO_VALUE,
                         "the stream's type is \"%s\", and only \"cudaStream_t\" is known", type);
    }
    ompi_stream_t *stream = new_stream();
    int error = type ? open_device(stream, info) : MPI_SUCCESS;
    if (error) {
        ompi_release(stream);
        return error;
    }
    *handle = (MPIX_Stream) stream;
    return MPI_SUCCESS;
}

static int find_stream(MPIX_Stream handle, ompi_stream_t **stream)
{
    *stream = ompi_object_of(handle, STREAM_KIND);
    return *stream ? MPI_SUCCESS
                   : opal_fail(MPI_ERR_ARG, "stream is null, is not a stream, or has been freed");
}

int ompi_stream_free(MPIX_Stream *handle)
{
    ompi_stream_t *stream;
    int error = find_stream(*handle, &stream);
    if (error) {
        return error;
    }
    if (stream->device) {
        error = close_device(stream);
        error = ompi_error_on(stream->unseen_scope, error);
    }
    give_up(stream);
    *handle = MPIX_STREAM_NULL;
    return error;
}

/* A rank that gives no stream gets one with no type, so that all agree on having one. */
int ompi_stream_comm_create(ompi_comm_t *comm, MPIX_Stream handle, ompi_comm_t **copy)
{
    ompi_stream_t *stream = NULL;
    int error = handle == MPIX_STREAM_NULL ? MPI_SUCCESS : find_stream(handle, &stream);
    error = error ? error : ompi_comm_dup(comm, NULL, copy);
    if (error) {
        return error;
    }
    ompi_retain(stream);
    stream = stream ? stream : new_stream();
    error = ompi_stream_comm_attach(*copy, stream);
    ompi_release(stream);
    if (error) {
        ompi_comm_free(copy);
    }
    return error;
}

/* One thread serves all streams, and enqueued operations start it by themselves. */
int ompi_stream_keep_thread(MPIX_Stream handle, bool keep)
{
    ompi_stream_t *stream = NULL;
    int error = handle == MPIX_STREAM_NULL ? MPI_SUCCESS : find_stream(handle, &stream);
    if (!error && keep) {
        error = opal_progress_thread_start(false);
        threads_kept += !error;
        ompi_streams_close_later();
    } else if (!error && threads_kept > 0) {
        opal_progress_thread_stop(false);
        threads_kept--;
    }
    return error;
}

int ompi_stream_check_comm(const ompi_comm_t *comm)
{
    if (comm->stream && ompi_stream_comm(comm)->stream->device) {
        return MPI_SUCCESS;
    }
    return opal_fail(MPI_ERR_COMM,
                     "%s has no CUDA stream, or that has been freed. Make the communicator with "
                     "MPIX_Stream_comm_create, from a stream of type \"cudaStream_t\".",
                     ompi_comm_label(comm));
}
