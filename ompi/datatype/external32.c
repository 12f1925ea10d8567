/* External32 is big-endian, with 4-byte longs, 2-byte wide characters and IEEE quadruple precision.
 */
#include "ompi/datatype/external32.h"

#include "ompi/datatype/signature.h"

#include <float.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the conversions are from little-endian");

#define DEFINE_REVERSE(bits) \
    static void reverse_##bits(char *to, const char *from, size_t count) \
    { \
        for (size_t at = 0; at < count * (bits) / 8; at += (bits) / 8) { \
            uint##bits##_t word; \
            memcpy(&word, from + at, sizeof word); \
            word = __builtin_bswap##bits(word); \
            memcpy(to + at, &word, sizeof word); \
        } \
    }

DEFINE_REVERSE(16)
DEFINE_REVERSE(32)
DEFINE_REVERSE(64)

/* Copies `count` numbers, reversing the bytes of each. */
static void reverse(char *to, const char *from, size_t size, size_t count)
{
    switch (size) {
    case 1:
        memcpy(to, from, count);
        break;
    case 2:
        reverse_16(to, from, count);
        break;
    case 4:
        reverse_32(to, from, count);
        break;
    case 8:
        reverse_64(to, from, count);
        break;
    default:
        for (size_t at = 0; at < count * size; at += size) {
            reverse_64(to + at, from + at + 8, 1);
            reverse_64(to + at + 8, from + at, 1);
        }
    }
}

typedef struct progress {
    ompi_conversion_t left;
    bool encodes;
} progress_t;

/* An integer keeps its low bytes on the way out, and gets its sign back on the way in. */
static void resize_integer(const progress_t *progress, const ompi_datatype_t *basic, size_t index)
{
    char *native = progress->left.native + index * basic->size;
    char *external = progress->left.external + index * basic->external_size;
    if (progress->encodes) {
        reverse(external, native, basic->external_size, 1);
        return;
    }
    bool is_negative = basic->machine_type == OPAL_ELEMENT_INT64 && (external[0] & 0x80);
    memset(native, is_negative ? 0xff : 0, basic->size);
    reverse(native, external, basic->external_size, 1);
}

#if LDBL_MANT_DIG == 64
static void convert_extended(const progress_t *progress, size_t count)
{
    enum { EXTENDED_BYTES = 10 };
    for (size_t at = 0; at < count * sizeof(long double); at += sizeof(long double)) {
        long double extended;
        __float128 quadruple;
        if (progress->encodes) {
            memcpy(&extended, progress->left.native + at, sizeof extended);
            quadruple = extended;
            reverse(progress->left.external + at, (char *) &quadruple, sizeof quadruple, 1);
        } else {
            reverse((char *) &quadruple, progress->left.external + at, sizeof quadruple, 1);
            extended = (long double) quadruple;
            memset(progress->left.native + at, 0, sizeof extended);
            memcpy(progress->left.native + at, &extended, EXTENDED_BYTES);
        }
    }
}
#endif

static void convert_elements(const progress_t *progress, const ompi_datatype_t *basic, size_t count)
{
    size_t parts = basic->group == OMPI_TYPE_COMPLEX ? 2 : 1;
#if LDBL_MANT_DIG == 64
    if (basic->machine_type == OPAL_ELEMENT_LONG_DOUBLE ||
        basic->machine_type == OPAL_ELEMENT_COMPLEX_LONG_DOUBLE) {
        convert_extended(progress, count * parts);
        return;
    }
#endif
    if (basic->external_size != basic->size) {
        for (size_t i = 0; i < count; i++) {
            resize_integer(progress, basic, i);
        }
    } else if (progress->encodes) {
        reverse(progress->left.external, progress->left.native, basic->size / parts, count * parts);
    } else {
        reverse(progress->left.native, progress->left.external, basic->size / parts, count * parts);
    }
}

static int convert_run(void *context, ompi_datatype_t *basic, size_t count)
{
    progress_t *progress = context;
    ompi_conversion_t *left = &progress->left;
    size_t fitting = opal_min_size(count, left->external_bytes / basic->external_size);
    convert_elements(progress, basic, fitting);
    left->native += fitting * basic->size;
    left->external += fitting * basic->external_size;
    left->external_bytes -= fitting * basic->external_size;
    return fitting < count;
}

static void convert(ompi_datatype_t *datatype, size_t offset, ompi_conversion_t *conversion,
                    bool encodes)
{
    progress_t progress = {*conversion, encodes};
    ompi_signature_visit(datatype, offset, conversion->native_bytes, convert_run, &progress);
    conversion->native_bytes = (size_t) (progress.left.native - conversion->native);
    conversion->external_bytes = (size_t) (progress.left.external - conversion->external);
}

void ompi_external32_encode(ompi_datatype_t *datatype, size_t offset, ompi_conversion_t *conversion)
{
    convert(datatype, offset, conversion, true);
}

void ompi_external32_decode(ompi_datatype_t *datatype, size_t offset, ompi_conversion_t *conversion)
{
    convert(datatype, offset, conversion, false);
}
