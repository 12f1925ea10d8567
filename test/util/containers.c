/* The hash table against an array, the list's order, and errors' kinds and texts.
 *
 * run: unit
 */
#include "opal/util/error.h"
#include "opal/util/hash.h"
#include "opal/util/list.h"
#include "test/support/check.h"

enum { KEYS = 3000 };

static void check_hash(void)
{
    static char present[KEYS];
    opal_hash_t table = {0};
    random_t random = {1};
    size_t count = 0;
    for (int step = 0; step < 200000; step++) {
        uint64_t index = random_below(&random, KEYS), key = index << (index % 3 * 20);
        key = key * 3 + index % 3;
        CHECK(opal_hash_get(&table, key) == (present[index] ? &present[index] : NULL));
        bool adding = random_below(&random, 100) < (step / 20000 % 2 ? 1 : 90);
        count += (size_t) (adding - present[index]);
        if (adding) {
            opal_hash_put(&table, key, &present[index]);
        } else {
            CHECK_EQUAL(opal_hash_remove(&table, key) != NULL, present[index]);
        }
        present[index] = (char) adding;
    }
    CHECK_EQUAL(table.count, count);
    CHECK(table.capacity < KEYS);
    const char *value;
    OPAL_HASH_EACH (value, &table) {
        count -= (size_t) *value;
    }
    CHECK_EQUAL(count, 0);
    opal_hash_clear(&table);
}

static void check_list(void)
{
    struct item {
        char letter;
        opal_link_t link;
    } items[] = {{.letter = 'a'}, {.letter = 'b'}, {.letter = 'c'}, {.letter = 'd'}};
    opal_list_t list = {0};
    opal_list_append(&list, &items[1].link);
    opal_list_append(&list, &items[3].link);
    opal_list_insert(&list, &items[3].link, &items[2].link);
    opal_list_insert(&list, list.first, &items[0].link);
    char order[8] = "";
    OPAL_LIST_EACH (item, &list, struct item, link) {
        order[strlen(order)] = item->letter;
        if (item->letter != 'c') {
            opal_list_remove(&list, &item->link);
        }
    }
    CHECK_TEXT(order, "abcd");
    CHECK(opal_list_pop(&list) == &items[2].link && !list.first && !list.last);
}

static void check_errors(void)
{
    int first = opal_fail(OPAL_ERR_DEVICE, "copy %d failed", 7);
    CHECK_TEXT(opal_error_text(first), "copy 7 failed");
    for (int i = 0; i < 256; i++) {
        CHECK_EQUAL(opal_error_kind(opal_fail(MPI_ERR_RANK, "later")), MPI_ERR_RANK);
    }
    CHECK_EQUAL(opal_error_kind(first), OPAL_ERR_DEVICE);
    CHECK_TEXT(opal_error_text(first), "");
    CHECK_EQUAL(opal_error_kind(20000), 20000);
}

int main(void)
{
    check_hash();
    check_list();
    check_errors();
    return 0;
}
