/* Values of every type are read exactly, or refused without a change.
 *
 * run: unit
 */
#include "opal/mca/base/value.h"
#include "test/support/check.h"

static size_t size;
static int number;
static bool truth;

static const opal_param_t any_size = {"", OPAL_PARAM_SIZE, &size};
static const opal_param_t small_size = {"", OPAL_PARAM_SIZE, &size, .minimum = 64, .maximum = 4096};
static const opal_param_t natural = {"", OPAL_PARAM_INT, &number};
static const opal_param_t offset = {"", OPAL_PARAM_INT, &number, .minimum = -1, .maximum = 9};
static const opal_param_t flag = {"", OPAL_PARAM_BOOL, &truth};
static const opal_param_t mode = {"", OPAL_PARAM_CHOICE, &number, .choices = "auto,on,off"};

static const struct {
    const opal_param_t *param;
    const char *text, *meaning; /* NULL if it is refused */
} cases[] = {
    {&any_size, "0", "0"},
    {&any_size, "1000", "1000"},
    {&any_size, "010", "10"},
    {&any_size, "0x400", "1k"},
    {&any_size, "65536", "64k"},
    {&any_size, "64 KiB", "64k"},
    {&any_size, "3MB", "3m"},
    {&any_size, "8G", "8g"},
    {&any_size, "-1"},
    {&any_size, "1.5m"},
    {&any_size, "8kk"},
    {&any_size, "8ib"},
    {&any_size, "k"},
    {&any_size, "17179869184g"},
    {&any_size, "18446744073709551616"},
    {&small_size, "64", "64"},
    {&small_size, "4k", "4k"},
    {&small_size, "63"},
    {&small_size, "4097"},
    {&natural, "2147483647", "2147483647"},
    {&natural, "2147483648"},
    {&natural, "1k"},
    {&natural, "-1"},
    {&offset, "-1", "-1"},
    {&offset, "10"},
    {&flag, "1", "true"},
    {&flag, "OFF", "false"},
    {&flag, "Yes", "true"},
    {&flag, "maybe"},
    {&mode, "Auto", "auto"},
    {&mode, "0", "off"},
    {&mode, "true", "on"},
    {&mode, "o"},
};

int main(void)
{
    opal_value_text_t room;
    for (size_t i = 0; i < OPAL_COUNT_OF(cases); i++) {
        size = number = 2;
        truth = cases[i].meaning && strcmp(cases[i].meaning, "false") == 0;
        bool accepted = opal_value_parse(cases[i].param, cases[i].text);
        CHECK_THAT(accepted == (cases[i].meaning != NULL), "the verdict on %s", cases[i].text);
        if (accepted) {
            CHECK_TEXT(opal_value_format(cases[i].param, &room), cases[i].meaning);
        } else {
            CHECK(size == 2 && number == 2 && !truth);
        }
    }
    CHECK(opal_value_parse(&any_size, "5g") && size == 5368709120);
    CHECK_TEXT(opal_value_range(&small_size, &room), "a size from 64 to 4k");
    CHECK_TEXT(opal_value_range(&offset, &room), "an integer from -1 to 9");
    return 0;
}
