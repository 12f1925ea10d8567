/* Parses, checks and prints the values of parameters. */
#include "opal/mca/base/value.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char size_units[] = "kmgt";

static int64_t maximum_of(const opal_param_t *param)
{
    int64_t largest = param->type == OPAL_PARAM_INT ? INT_MAX : INT64_MAX;
    bool is_open = param->maximum == 0 && param->minimum >= 0;
    return is_open ? largest : param->maximum;
}

static bool parse_bool(const char *text, bool *value)
{
    static const char *const words[][2] = {
        {"0", "1"}, {"false", "true"}, {"no", "yes"}, {"off", "on"}, {"disabled", "enabled"}};
    for (size_t i = 0; i < OPAL_COUNT_OF(words); i++) {
        for (int truth = 0; truth < 2; truth++) {
            if (strcasecmp(text, words[i][truth]) == 0) {
                *value = truth;
                return true;
            }
        }
    }
    return false;
}

/* Takes "", "b", or one of the units followed by "", "b" or "ib". All are powers of 1024. */
static bool apply_unit(const char *suffix, int64_t *number)
{
    const char *unit = *suffix ? strchr(size_units, tolower((unsigned char) *suffix)) : NULL;
    if (unit) {
        suffix += strcasecmp(suffix + 1, "ib") == 0 ? 2 : 1;
        if (__builtin_mul_overflow(*number, INT64_C(1024) << 10 * (unit - size_units), number)) {
            return false;
        }
    }
    return !*suffix || strcasecmp(suffix, "b") == 0;
}

static bool parse_number(const opal_param_t *param, const char *text)
{
    char *end;
    errno = 0;
    int64_t number = strtoll(text, &end, strncasecmp(text, "0x", 2) == 0 ? 16 : 10);
    if (errno || end == text) {
        return false;
    }
    end += strspn(end, " ");
    bool is_size = param->type == OPAL_PARAM_SIZE;
    bool is_whole = is_size ? apply_unit(end, &number) : !*end;
    if (!is_whole || number < param->minimum || number > maximum_of(param)) {
        return false;
    }
    if (is_size) {
        *(size_t *) param->storage = (size_t) number;
    } else {
        *(int *) param->storage = (int) number;
    }
    return true;
}

const char *opal_value_choice(const opal_param_t *param, int position, opal_value_text_t *room)
{
    const char *choice = param->type == OPAL_PARAM_BOOL ? "false,true" : param->choices;
    for (; choice && position > 0; position--) {
        choice = strchr(choice, ',');
        choice = choice ? choice + 1 : NULL;
    }
    if (!choice || position < 0) {
        return NULL;
    }
    snprintf(room->text, sizeof room->text, "%.*s", (int) strcspn(choice, ","), choice);
    return room->text;
}

/* Among choices like "auto,on,off", 1 and true also mean "on". */
static bool parse_choice(const opal_param_t *param, const char *text)
{
    opal_value_text_t room;
    bool wanted, offered;
    bool is_truth = parse_bool(text, &wanted);
    for (int position = 0; opal_value_choice(param, position, &room); position++) {
        if (strcasecmp(text, room.text) == 0 ||
            (is_truth && parse_bool(room.text, &offered) && offered == wanted)) {
            *(int *) param->storage = position;
            return true;
        }
    }
    return false;
}

bool opal_value_parse(const opal_param_t *param, const char *text)
{
    switch (param->type) {
    case OPAL_PARAM_BOOL:
        return parse_bool(text, param->storage);
    case OPAL_PARAM_CHOICE:
        return parse_choice(param, text);
    case OPAL_PARAM_TEXT:
        *(const char **) param->storage = text;
        return true;
    default:
        return parse_number(param, text);
    }
}

static const char *format_number(const opal_param_t *param, int64_t number, opal_value_text_t *room)
{
    char unit[2] = "";
    for (const char *next = size_units;
         param->type == OPAL_PARAM_SIZE && *next && number && number % 1024 == 0; next++) {
        number /= 1024;
        unit[0] = *next;
    }
    snprintf(room->text, sizeof room->text, "%" PRId64 "%s", number, unit);
    return room->text;
}

const char *opal_value_format(const opal_param_t *param, opal_value_text_t *room)
{
    switch (param->type) {
    case OPAL_PARAM_BOOL:
        return *(bool *) param->storage ? "true" : "false";
    case OPAL_PARAM_CHOICE:
        return opal_value_choice(param, *(int *) param->storage, room);
    case OPAL_PARAM_TEXT:
        return *(const char **) param->storage;
    case OPAL_PARAM_SIZE:
        return format_number(param, (int64_t) * (size_t *) param->storage, room);
    default:
        return format_number(param, *(int *) param->storage, room);
    }
}

static const char *number_range(const opal_param_t *param, opal_value_text_t *room)
{
    opal_value_text_t low, high;
    const char *kind = param->type == OPAL_PARAM_SIZE ? "a size" : "an integer";
    format_number(param, param->minimum, &low);
    format_number(param, maximum_of(param), &high);
    if (maximum_of(param) == INT64_MAX) {
        snprintf(room->text, sizeof room->text, "%s of %.24s or more, like 4096 or 64k", kind,
                 low.text);
    } else {
        snprintf(room->text, sizeof room->text, "%s from %.24s to %.24s", kind, low.text,
                 high.text);
    }
    return room->text;
}

const char *opal_value_range(const opal_param_t *param, opal_value_text_t *room)
{
    switch (param->type) {
    case OPAL_PARAM_BOOL:
        return "true or false";
    case OPAL_PARAM_CHOICE:
        snprintf(room->text, sizeof room->text, "one of %s", param->choices);
        return room->text;
    case OPAL_PARAM_TEXT:
        return "any text";
    default:
        return number_range(param, room);
    }
}

const char *opal_value_type_name(const opal_param_t *param)
{
    static const char *const names[] = {[OPAL_PARAM_BOOL] = "bool",
                                        [OPAL_PARAM_INT] = "int",
                                        [OPAL_PARAM_SIZE] = "size",
                                        [OPAL_PARAM_TEXT] = "text",
                                        [OPAL_PARAM_CHOICE] = "choice"};
    return names[param->type];
}
