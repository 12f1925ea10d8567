/* Hash functions, and a table from 64-bit keys to pointers. A zeroed table is empty. */
#pragma once

#include "opal/util/compiler.h"

/* Folds `value` into `seed`. The result is the same in every process and on every machine. */
static inline uint64_t opal_hash_mix(uint64_t seed, uint64_t value)
{
    uint64_t bits = (seed * 0xd1342543de82ef95U + 0x9e3779b97f4a7c15U) ^ value;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9U;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111ebU;
    return bits ^ (bits >> 31);
}

uint64_t opal_hash_bytes(uint64_t seed, const void *bytes, size_t length);
uint64_t opal_hash_text(uint64_t seed, const char *text);

typedef struct opal_hash_slot {
    uint64_t key;
    void *value; /* NULL in a free slot */
} opal_hash_slot_t;

typedef struct opal_hash {
    opal_hash_slot_t *slots;
    size_t capacity, count;
} opal_hash_t;

/* The value under `key`, or NULL. */
void *opal_hash_get(const opal_hash_t *table, uint64_t key);

/* Adds or replaces. `value` is not NULL. */
void opal_hash_put(opal_hash_t *table, uint64_t key, void *value);

/* Removes and returns the value under `key`, or NULL. A table shrinks as it empties. */
void *opal_hash_remove(opal_hash_t *table, uint64_t key);

/* Frees the slots, not the values, and leaves the table empty. */
void opal_hash_clear(opal_hash_t *table);

/* The next value at or after `*position`, which starts at zero; NULL at the end. */
void *opal_hash_next(const opal_hash_t *table, size_t *position);

/* Assigns each value to the pointer `value` in turn. The body must not change the table. */
#define OPAL_HASH_EACH(value, table) \
    for (size_t value##_at = 0; ((value) = opal_hash_next(table, &value##_at));)
