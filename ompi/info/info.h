/* Info objects: keys and values, in the order in which the keys were first set.
 *
 * They work while the instance is closed. A function that only reads takes NULL, which stands for
 * MPI_INFO_NULL, as an empty info. Give one up with ompi_release.
 */
#pragma once

#include "ompi/object/object.h"

ompi_info_t *ompi_info_new(void);
ompi_info_t *ompi_info_copy(const ompi_info_t *info);

/* The value, which lasts until the key is changed; or NULL. */
const char *ompi_info_get(const ompi_info_t *info, const char *key);

/* "true" or "false"; otherwise, or if the key is absent, `fallback`. */
bool ompi_info_get_bool(const ompi_info_t *info, const char *key, bool fallback);

/* A decimal number; otherwise, or if the key is absent, `fallback`. */
int64_t ompi_info_get_number(const ompi_info_t *info, const char *key, int64_t fallback);

/* Adds or replaces, with copies of both strings. */
void ompi_info_put(ompi_info_t *info, const char *key, const char *value);
void ompi_info_put_number(ompi_info_t *info, const char *key, int64_t value);

/* The key at a position, or NULL past the end. */
const char *ompi_info_key(const ompi_info_t *info, int position);

/* For hints. Gives each key that `hints` already has the value that `given` has for it, if any.
 * Where the old value is "true" or "false", only those two are taken. */
void ompi_info_update(ompi_info_t *hints, const ompi_info_t *given);

/* Puts the two keys about memory kinds into the hints of a new communicator, window or file:
 * mpi_memory_alloc_kinds as `session` (NULL in the world model) has it, and
 * mpi_assert_memory_alloc_kinds if `given` has it and names only supported kinds. Returns true if
 * that assertion rules out device memory. */
bool ompi_info_put_memory_kinds(ompi_info_t *hints, const ompi_info_t *given,
                                const ompi_session_t *session);
