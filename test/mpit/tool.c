/* The tool interface: control variables, performance variables, events and categories.
 *
 * run: -n 2 --mca pml ob1 --mca btl_self_eager_limit 3k
 */
#include "test/support/check.h"

#include <stdbool.h>

enum { BYTES = 40 };

static MPI_T_cvar_handle open_cvar(const char *name, MPI_Datatype expected, MPI_T_enum *names)
{
    int index, count;
    MPI_Datatype datatype;
    MPI_T_cvar_handle handle;
    CHECK_EQUAL(MPI_T_cvar_get_index(name, &index), MPI_SUCCESS);
    MPI_T_cvar_get_info(index, NULL, NULL, NULL, &datatype, names, NULL, NULL, NULL, NULL);
    CHECK_EQUAL(datatype, expected);
    CHECK_EQUAL(MPI_T_cvar_handle_alloc(index, NULL, &handle, &count), MPI_SUCCESS);
    return handle;
}

static int scope_of(int index)
{
    int scope = 0;
    MPI_T_cvar_get_info(index, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, &scope);
    return scope;
}

static void check_cvars_before_init(void)
{
    unsigned long limit = 0;
    MPI_T_cvar_handle handle = open_cvar("btl_self_eager_limit", MPI_UNSIGNED_LONG, NULL);
    MPI_T_cvar_read(handle, &limit);
    CHECK_EQUAL(limit, 3072);
    CHECK_EQUAL(MPI_T_cvar_write(handle, &(unsigned long){2048}), MPI_SUCCESS);
    CHECK_EQUAL(MPI_T_cvar_write(handle, &(unsigned long){1UL << 62}), MPI_T_ERR_INVALID);
    MPI_T_cvar_read(handle, &limit);
    CHECK_EQUAL(limit, 2048);
    MPI_T_cvar_handle stale = handle;
    MPI_T_cvar_handle_free(&handle);
    CHECK_EQUAL(handle, MPI_T_CVAR_HANDLE_NULL);
    CHECK_EQUAL(MPI_T_cvar_read(stale, &limit), MPI_T_ERR_INVALID_HANDLE);

    MPI_T_enum names;
    handle = open_cvar("mpi_built_with_cuda_support", MPI_INT, &names);
    int value = -1, count, length = 3;
    char name[8];
    MPI_T_cvar_read(handle, &value);
    CHECK_EQUAL(value, MPIX_CUDA_AWARE_SUPPORT);
    CHECK_EQUAL(MPI_T_cvar_write(handle, &value), MPI_T_ERR_CVAR_SET_NEVER);
    MPI_T_enum_get_info(names, &count, NULL, NULL);
    CHECK_EQUAL(count, 2);
    MPI_T_enum_get_item(names, 1, &value, name, &length);
    CHECK(value == 1 && length == sizeof "true" && strcmp(name, "tr") == 0);
    CHECK_EQUAL(MPI_T_enum_get_item(names, 2, &value, NULL, NULL), MPI_T_ERR_INVALID_INDEX);

    MPI_T_cvar_get_index("btl", &value);
    CHECK_EQUAL(scope_of(value), MPI_T_SCOPE_ALL_EQ);
    /* check_after_init sees that this takes effect. */
    CHECK_EQUAL(MPI_T_cvar_write(open_cvar("btl", MPI_CHAR, NULL), "self,sm"), MPI_SUCCESS);
    CHECK_EQUAL(MPI_T_cvar_get_index("no_such", &count), MPI_T_ERR_INVALID_NAME);
}

/* Every control variable is in exactly one category, whose name it starts with. */
static void check_categories(void)
{
    int categories, cvars, seen = 0;
    MPI_T_category_get_num(&categories);
    MPI_T_cvar_get_num(&cvars);
    for (int category = 0; category < categories; category++) {
        char name[100], cvar_name[100];
        int count, found, indices[200];
        MPI_T_category_get_info(category, name, &(int){100}, NULL, NULL, &count, NULL, NULL);
        MPI_T_category_get_index(name, &found);
        CHECK_EQUAL(found, category);
        CHECK_EQUAL(MPI_T_category_get_cvars(category, 200, indices), MPI_SUCCESS);
        for (int i = 0; i < count; i++, seen++) {
            MPI_T_cvar_get_info(indices[i], cvar_name, &(int){100}, NULL, NULL, NULL, NULL, NULL,
                                NULL, NULL);
            CHECK_EQUAL(strncmp(cvar_name, name, strlen(name)), 0);
            MPI_T_cvar_get_index(cvar_name, &found);
            CHECK_EQUAL(found, indices[i]);
        }
    }
    CHECK_EQUAL(seen, cvars);
    CHECK_EQUAL(MPI_T_category_get_num_events(categories, &seen), MPI_T_ERR_INVALID_INDEX);
}

static void send_to_self(void)
{
    char out[BYTES] = "", in[BYTES];
    MPI_Sendrecv(out, BYTES, MPI_CHAR, 0, 0, in, BYTES, MPI_CHAR, 0, 0, MPI_COMM_SELF,
                 MPI_STATUS_IGNORE);
}

static int pvar_named(const char *name)
{
    int index = -1;
    CHECK_EQUAL(MPI_T_pvar_get_index(name, MPI_T_PVAR_CLASS_AGGREGATE, &index), MPI_SUCCESS);
    return index;
}

static unsigned long long value_of(MPI_T_pvar_session session, MPI_T_pvar_handle handle)
{
    unsigned long long value = 0;
    CHECK_EQUAL(MPI_T_pvar_read(session, handle, &value), MPI_SUCCESS);
    return value;
}

static void check_pvars(void)
{
    MPI_T_pvar_session sessions[2];
    MPI_T_pvar_handle handles[2];
    for (int i = 0; i < 2; i++) {
        MPI_T_pvar_session_create(&sessions[i]);
        MPI_T_pvar_handle_alloc(sessions[i], pvar_named("path_self_bytes"), NULL, &handles[i],
                                &(int){0});
        send_to_self();
        MPI_T_pvar_start(sessions[i], MPI_T_PVAR_ALL_HANDLES);
    }
    send_to_self();
    MPI_T_pvar_stop(sessions[1], handles[1]);
    send_to_self();
    CHECK_EQUAL(value_of(sessions[0], handles[0]), 3 * BYTES);
    CHECK_EQUAL(value_of(sessions[1], handles[1]), BYTES);

    unsigned long long value;
    MPI_T_pvar_readreset(sessions[0], handles[0], &value);
    CHECK(value == 3 * BYTES && value_of(sessions[0], handles[0]) == 0);
    MPI_T_pvar_write(sessions[0], handles[0], &(unsigned long long){7});
    send_to_self();
    CHECK_EQUAL(value_of(sessions[0], handles[0]), 7 + BYTES);
    MPI_T_pvar_reset(sessions[1], handles[1]);
    CHECK_EQUAL(value_of(sessions[1], handles[1]), 0);

    CHECK_EQUAL(MPI_T_pvar_read(sessions[0], handles[1], &value), MPI_T_ERR_INVALID_HANDLE);
    CHECK_EQUAL(MPI_T_pvar_handle_free(sessions[1], &handles[1]), MPI_SUCCESS);
    CHECK_EQUAL(MPI_T_pvar_session_free(&sessions[0]), MPI_SUCCESS);
    CHECK_EQUAL(MPI_T_pvar_start(sessions[0], handles[0]), MPI_T_ERR_INVALID_SESSION);
}

static struct {
    unsigned long long bytes, messages;
    MPI_Count time, dropped;
    bool freed;
} seen;

static void on_freed(MPI_T_event_registration registration, MPI_T_cb_safety safety, void *data)
{
    CHECK(registration && safety >= MPI_T_CB_REQUIRE_MPI_RESTRICTED && data == &seen);
    seen.freed = true;
}

static void on_event(MPI_T_event_instance event, MPI_T_event_registration registration,
                     MPI_T_cb_safety safety, void *data)
{
    unsigned long long elements[3];
    CHECK(safety >= MPI_T_CB_REQUIRE_MPI_RESTRICTED && data == &seen);
    CHECK_EQUAL(MPI_T_event_copy(event, elements), MPI_SUCCESS);
    if (elements[0] == (unsigned) pvar_named("path_self_bytes")) {
        seen.bytes = elements[1];
        MPI_T_event_read(event, 2, &seen.messages);
        MPI_T_event_get_timestamp(event, &seen.time);
        CHECK_EQUAL(MPI_T_event_handle_free(registration, &seen, on_freed), MPI_SUCCESS);
        CHECK(!seen.freed);
    }
}

static void on_dropped(MPI_Count count, MPI_T_event_registration registration, int source,
                       MPI_T_cb_safety safety, void *data)
{
    CHECK(registration && source == 0 && safety >= MPI_T_CB_REQUIRE_MPI_RESTRICTED && !data);
    seen.dropped += count;
}

static void check_events(void)
{
    int index, flag;
    MPI_T_event_registration safe, unsafe;
    CHECK_EQUAL(MPI_T_event_get_index("path_traffic", &index), MPI_SUCCESS);
    MPI_T_event_handle_alloc(index, NULL, MPI_INFO_NULL, &safe);
    MPI_T_event_register_callback(safe, MPI_T_CB_REQUIRE_THREAD_SAFE, MPI_INFO_NULL, &seen,
                                  on_event);
    MPI_T_event_handle_alloc(index, NULL, MPI_INFO_NULL, &unsafe);
    MPI_T_event_register_callback(unsafe, MPI_T_CB_REQUIRE_NONE, MPI_INFO_NULL, NULL, on_event);
    MPI_T_event_set_dropped_handler(unsafe, on_dropped);

    MPI_Count before, after;
    MPI_T_source_get_timestamp(0, &before);
    send_to_self();
    while (!seen.freed || !seen.dropped) {
        MPI_Iprobe(0, 0, MPI_COMM_SELF, &flag, MPI_STATUS_IGNORE);
    }
    MPI_T_source_get_timestamp(0, &after);
    CHECK(seen.bytes == BYTES && seen.messages == 1 && before <= seen.time && seen.time <= after);
    CHECK_EQUAL(MPI_T_event_handle_free(safe, NULL, NULL), MPI_T_ERR_INVALID_HANDLE);
}

static void check_after_init(void)
{
    MPI_T_pvar_session session;
    MPI_T_pvar_handle handle;
    MPI_T_pvar_session_create(&session);
    MPI_T_pvar_handle_alloc(session, pvar_named("path_shared_memory_bytes"), NULL, &handle,
                            &(int){0});
    MPI_T_pvar_start(session, handle);
    int rank, other, index;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Sendrecv(&rank, 1, MPI_INT, !rank, 0, &other, 1, MPI_INT, !rank, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    CHECK_EQUAL(value_of(session, handle), sizeof rank);
    CHECK_EQUAL(MPI_T_cvar_write(open_cvar("btl", MPI_CHAR, NULL), ""), MPI_T_ERR_CVAR_SET_NEVER);
    for (int asked_early = 0; asked_early < 2; asked_early++) {
        MPI_T_cvar_get_index(asked_early ? "btl" : "pml", &index);
        CHECK_EQUAL(scope_of(index), asked_early ? MPI_T_SCOPE_ALL_EQ : MPI_T_SCOPE_READONLY);
    }
}

int main(void)
{
    int provided;
    setenv("OMPI_MCA_btl", "self", 1);
    CHECK_EQUAL(MPI_T_cvar_get_num(&provided), MPI_T_ERR_NOT_INITIALIZED);
    CHECK_EQUAL(MPI_T_init_thread(MPI_THREAD_SINGLE, &provided), MPI_SUCCESS);
    check_cvars_before_init();
    check_categories();
    MPI_Init(NULL, NULL);
    CHECK_EQUAL(MPI_T_init_thread(MPI_THREAD_MULTIPLE, &provided), MPI_SUCCESS);
    check_pvars();
    check_events();
    check_after_init();
    CHECK_EQUAL(MPI_T_finalize(), MPI_SUCCESS);
    MPI_Finalize();
    check_categories();
    CHECK_EQUAL(MPI_T_finalize(), MPI_SUCCESS);
    CHECK_EQUAL(MPI_T_finalize(), MPI_T_ERR_NOT_INITIALIZED);
    return 0;
}
