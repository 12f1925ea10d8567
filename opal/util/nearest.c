/* Ranks names by their edit distance from what the user typed. */
#include "opal/util/nearest.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

static bool same_letter(char a, char b)
{
    return tolower((unsigned char) a) == tolower((unsigned char) b);
}

/* Counts insertions, deletions, changes and swaps, keeping the last three rows of the table. */
static size_t edit_distance(const char *a, size_t a_length, const char *b, size_t b_length)
{
    size_t rows[3][OPAL_NEAREST_LONGEST + 1] = {0};
    for (size_t j = 0; j <= b_length; j++) {
        rows[0][j] = j;
    }
    for (size_t i = 1; i <= a_length; i++) {
        size_t *row = rows[i % 3];
        const size_t *above = rows[(i + 2) % 3], *two_above = rows[(i + 1) % 3];
        row[0] = i;
        for (size_t j = 1; j <= b_length; j++) {
            row[j] = opal_min_size(opal_min_size(above[j], row[j - 1]) + 1,
                                   above[j - 1] + !same_letter(a[i - 1], b[j - 1]));
            if (i > 1 && j > 1 && same_letter(a[i - 1], b[j - 2]) &&
                same_letter(a[i - 2], b[j - 1])) {
                row[j] = opal_min_size(row[j], two_above[j - 2] + 1);
            }
        }
    }
    return rows[a_length % 3][b_length];
}

void opal_nearest_offer(opal_nearest_t *nearest, const char *name)
{
    size_t wanted_length = strlen(nearest->wanted), length = strlen(name);
    if (wanted_length > OPAL_NEAREST_LONGEST || length > OPAL_NEAREST_LONGEST) {
        return;
    }
    size_t distance = edit_distance(nearest->wanted, wanted_length, name, length);
    bool is_close = 2 * distance <= opal_max_size(wanted_length, length);
    if (is_close && (!nearest->best[0] || distance < nearest->distance)) {
        memcpy(nearest->best, name, length + 1);
        nearest->distance = distance;
    }
}

const char *opal_nearest_hint(opal_nearest_t *nearest)
{
    if (!nearest->best[0]) {
        return "";
    }
    snprintf(nearest->hint, sizeof nearest->hint, " Did you mean \"%s\"?", nearest->best);
    return nearest->hint;
}
