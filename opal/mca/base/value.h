/* Converts between a parameter's value and its text. */
#pragma once

#include "opal/mca/mca.h"

typedef struct opal_value_text {
    char text[200];
} opal_value_text_t;

/* Stores what `text` means, or returns false and stores nothing. A TEXT parameter keeps the
 * pointer. Words may be in any letter case. */
bool opal_value_parse(const opal_param_t *param, const char *text);

/* The current value as a user would write it, in `room` or in the parameter's own text. */
const char *opal_value_format(const opal_param_t *param, opal_value_text_t *room);

/* The values that are allowed, like "an integer from 0 to 64". */
const char *opal_value_range(const opal_param_t *param, opal_value_text_t *room);

/* The name at `position` in a BOOL's or CHOICE's values, or NULL past its end. */
const char *opal_value_choice(const opal_param_t *param, int position, opal_value_text_t *room);

/* "bool", "int", "size", "text" or "choice". */
const char *opal_value_type_name(const opal_param_t *param);
