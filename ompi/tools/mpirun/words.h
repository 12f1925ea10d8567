/* Lists of strings, and the numbers that users type. */
#pragma once

#include "opal/util/compiler.h"

/* A zeroed list is empty. Otherwise `items` ends with NULL, as exec wants. */
typedef struct mpirun_words {
    char **items;
    size_t count, capacity;
} mpirun_words_t;

void mpirun_words_add(mpirun_words_t *words, const char *format, ...) OPAL_PRINTF(2, 3);

/* Adds copies from an array that ends with NULL, or is NULL. */
void mpirun_words_add_all(mpirun_words_t *words, char *const *items);

void mpirun_words_free(mpirun_words_t *words);

/* The value of decimal digits with nothing around them, if it is at most `most`; otherwise -1. */
int mpirun_number(const char *text, int most);
