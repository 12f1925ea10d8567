/* Attribute callbacks run when, and in the order that, the standard says, and may call MPI.
 *
 * run: -n 2
 */
#include "test/support/check.h"

/* Each callback adds its letter, and the attribute's value. */
static char diary[100];
static int verdict = MPI_SUCCESS;

static void check_diary(const char *expected)
{
    CHECK_TEXT(diary, expected);
    diary[0] = '\0';
}

static int note(char letter, const void *value)
{
    size_t length = strlen(diary);
    snprintf(diary + length, sizeof diary - length, "%c%c", letter, *(const char *) value);
    return verdict;
}

static int copy_next(MPI_Comm comm, int keyval, void *state, void *in, void *out, int *keep)
{
    void *value = NULL;
    MPI_Comm_get_attr(comm, keyval, &value, keep);
    CHECK(state == diary && value == in);
    *(char **) out = (char *) in + 1;
    return note('c', in);
}

static int erase(MPI_Comm comm, int keyval, void *value, void *state)
{
    int finalized = 1;
    MPI_Finalized(&finalized);
    CHECK(!finalized && state == diary && keyval != MPI_KEYVAL_INVALID);
    MPI_Barrier(comm);
    return note('d', value);
}

static int erase_from_type(MPI_Datatype type, int keyval, void *value, void *state)
{
    int size = 0;
    MPI_Type_size(type, &size);
    CHECK(size == sizeof(int) && !state && keyval != MPI_KEYVAL_INVALID);
    return note('t', value);
}

/* The attribute's value, or '-'. */
static char value_of(MPI_Comm comm, int keyval)
{
    const char *value = "-";
    CHECK_CLASS(MPI_Comm_get_attr(comm, keyval, &value, &(int){0}), MPI_SUCCESS);
    return *value;
}

static void check_life_cycle(void)
{
    int keys[3];
    MPI_Comm comm;
    MPI_Comm copy;
    MPI_Comm_create_keyval(copy_next, erase, &keys[0], diary);
    MPI_Comm_create_keyval(MPI_COMM_DUP_FN, erase, &keys[1], diary);
    MPI_Keyval_create(MPI_NULL_COPY_FN, MPI_NULL_DELETE_FN, &keys[2], NULL);
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_set_attr(comm, keys[0], "0");
    MPI_Comm_set_attr(comm, keys[0], "12");
    MPI_Comm_set_attr(comm, keys[1], "3");
    MPI_Attr_put(comm, keys[2], "4");
    check_diary("d0");

    MPI_Comm_dup(comm, &copy);
    check_diary("c1");
    CHECK(value_of(copy, keys[0]) == '2' && value_of(copy, keys[1]) == '3');
    CHECK(value_of(copy, keys[2]) == '-' && value_of(comm, keys[2]) == '4');
    MPI_Attr_delete(comm, keys[2]);
    CHECK(value_of(comm, keys[2]) == '-');
    MPI_Comm_free(&copy);
    check_diary("d3d2");

    verdict = MPI_ERR_SPAWN;
    CHECK_CLASS(MPI_Comm_dup(comm, &copy), MPI_ERR_SPAWN);
    CHECK(copy == MPI_COMM_NULL);
    CHECK_CLASS(MPI_Comm_free(&comm), MPI_ERR_SPAWN);
    check_diary("c1d3");
    CHECK(value_of(comm, keys[1]) == '3');
    verdict = MPI_SUCCESS;

    int stale = keys[0];
    for (int i = 0; i < 3; i++) {
        MPI_Comm_free_keyval(&keys[i]);
        CHECK_EQUAL(keys[i], MPI_KEYVAL_INVALID);
    }
    MPI_Comm_free(&comm);
    check_diary("d3d1");
    CHECK_CLASS(MPI_Comm_set_attr(MPI_COMM_WORLD, stale, NULL), MPI_ERR_KEYVAL);
}

static void check_datatypes(void)
{
    int key = 0;
    MPI_Datatype type;
    MPI_Type_create_keyval(MPI_TYPE_DUP_FN, erase_from_type, &key, NULL);
    CHECK_CLASS(MPI_Comm_set_attr(MPI_COMM_WORLD, key, NULL), MPI_ERR_KEYVAL);
    CHECK_CLASS(MPI_Win_free_keyval(&key), MPI_ERR_KEYVAL);
    MPI_Type_set_attr(MPI_INT, key, "5");
    MPI_Type_dup(MPI_INT, &type);
    MPI_Type_delete_attr(MPI_INT, key);
    const char *value = NULL;
    MPI_Type_get_attr(type, key, &value, &(int){0});
    CHECK_TEXT(value, "5");
    MPI_Type_free(&type);
    MPI_Type_free_keyval(&key);
    check_diary("t5t5");
}

static int predefined(int keyval)
{
    const int *value = NULL;
    MPI_Comm_get_attr(MPI_COMM_WORLD, keyval, &value, &(int){0});
    CHECK(value);
    CHECK_CLASS(MPI_Comm_delete_attr(MPI_COMM_WORLD, keyval), MPI_ERR_KEYVAL);
    return *value;
}

int main(void)
{
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &(int){0});
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    check_life_cycle();
    check_datatypes();
    CHECK(predefined(MPI_TAG_UB) >= 32767);
    CHECK(predefined(MPI_UNIVERSE_SIZE) >= 1);
    CHECK_EQUAL(predefined(MPI_HOST), MPI_PROC_NULL);
    CHECK_EQUAL(predefined(MPI_IO), MPI_ANY_SOURCE);
    CHECK_EQUAL(predefined(MPI_APPNUM), 0);
    CHECK_EQUAL(predefined(MPI_LASTUSEDCODE), MPI_ERR_LASTCODE);

    static char values[] = "678";
    for (int i = 0; i < 3; i++) {
        int key = 0;
        MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, erase, &key, diary);
        MPI_Comm_set_attr(i == 2 ? MPI_COMM_WORLD : MPI_COMM_SELF, key, &values[i]);
        MPI_Comm_free_keyval(&key);
    }
    MPI_Finalize();
    check_diary("d7d6d8");
    return 0;
}
