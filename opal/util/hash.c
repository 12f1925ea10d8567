/* An open-addressing table with linear probing, and hashes of byte strings. */
#include "opal/util/hash.h"

#include "opal/util/alloc.h"

#include <string.h>

enum { SMALLEST_CAPACITY = 16 };

uint64_t opal_hash_bytes(uint64_t seed, const void *bytes, size_t length)
{
    uint64_t hash = opal_hash_mix(seed, length);
    for (size_t done = 0; done < length; done += sizeof(uint64_t)) {
        uint64_t word = 0;
        memcpy(&word, (const char *) bytes + done, opal_min_size(sizeof word, length - done));
        hash = opal_hash_mix(hash, word);
    }
    return hash;
}

uint64_t opal_hash_text(uint64_t seed, const char *text)
{
    return opal_hash_bytes(seed, text, strlen(text));
}

static size_t home_of(const opal_hash_t *table, uint64_t key)
{
    return (size_t) ((key ^ key >> 32) * 0x9e3779b97f4a7c15U >> 32) & (table->capacity - 1);
}

/* The slot that holds `key`, or the free one where it would go. */
static opal_hash_slot_t *find(const opal_hash_t *table, uint64_t key)
{
    size_t at = home_of(table, key);
    while (table->slots[at].value && table->slots[at].key != key) {
        at = (at + 1) & (table->capacity - 1);
    }
    return &table->slots[at];
}

static void rebuild(opal_hash_t *table, size_t capacity)
{
    opal_hash_t old = *table;
    table->slots = opal_alloc(capacity, sizeof *table->slots);
    table->capacity = capacity;
    for (size_t at = 0; at < old.capacity; at++) {
        if (old.slots[at].value) {
            *find(table, old.slots[at].key) = old.slots[at];
        }
    }
    free(old.slots);
}

void *opal_hash_get(const opal_hash_t *table, uint64_t key)
{
    return table->count ? find(table, key)->value : NULL;
}

void opal_hash_put(opal_hash_t *table, uint64_t key, void *value)
{
    if (2 * (table->count + 1) > table->capacity) {
        rebuild(table, opal_max_size(2 * table->capacity, SMALLEST_CAPACITY));
    }
    opal_hash_slot_t *slot = find(table, key);
    table->count += !slot->value;
    *slot = (opal_hash_slot_t){.key = key, .value = value};
}

/* Pulls later entries of the run back over the gap, so that no search stops short of them. */
static void close_gap(opal_hash_t *table, size_t gap)
{
    size_t mask = table->capacity - 1;
    for (size_t at = (gap + 1) & mask; table->slots[at].value; at = (at + 1) & mask) {
        if (((at - home_of(table, table->slots[at].key)) & mask) >= ((at - gap) & mask)) {
            table->slots[gap] = table->slots[at];
            gap = at;
        }
    }
    table->slots[gap].value = NULL;
}

void *opal_hash_remove(opal_hash_t *table, uint64_t key)
{
    if (!table->count) {
        return NULL;
    }
    opal_hash_slot_t *slot = find(table, key);
    void *value = slot->value;
    if (value) {
        close_gap(table, (size_t) (slot - table->slots));
        table->count--;
        if (table->capacity > SMALLEST_CAPACITY && 16 * table->count < table->capacity) {
            rebuild(table, table->capacity / 2);
        }
    }
    return value;
}

void opal_hash_clear(opal_hash_t *table)
{
    free(table->slots);
    *table = (opal_hash_t){0};
}

void *opal_hash_next(const opal_hash_t *table, size_t *position)
{
    while (*position < table->capacity) {
        void *value = table->slots[(*position)++].value;
        if (value) {
            return value;
        }
    }
    return NULL;
}
