/* Which bytes of a reduction's element hold data. Kernels compile this too. */
#pragma once

#include "opal/datatype/element.h"

/* A number is one member. A complex number or a pair is two, each aligned to its size. */
typedef struct opal_element_shape {
    unsigned extent;
    unsigned first_size;
    unsigned second_at, second_size;
} opal_element_shape_t;

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and members
#define OPAL_SHAPE_OF_TWO(ELEMENT, type, first, second) \
    case OPAL_ELEMENT_##ELEMENT: \
        shape.extent = sizeof(type); \
        shape.first_size = sizeof(((type *) 0)->first); \
        shape.second_at = offsetof(type, second); \
        shape.second_size = sizeof(((type *) 0)->second); \
        break;
#define OPAL_SHAPE_OF_COMPLEX(ELEMENT, name, type) OPAL_SHAPE_OF_TWO(ELEMENT, type, real, imaginary)
#define OPAL_SHAPE_OF_PAIR(ELEMENT, name, type) OPAL_SHAPE_OF_TWO(ELEMENT, type, value, index)
#define OPAL_SHAPE_OF_NUMBER(ELEMENT, name, type) \
    case OPAL_ELEMENT_##ELEMENT: \
        shape.extent = shape.first_size = shape.second_at = sizeof(type); \
        break;
// NOLINTEND(bugprone-macro-parentheses)

/* For the elements that a GPU has. */
OPAL_HOST_DEVICE opal_element_shape_t opal_element_shape(opal_element_t element)
{
    opal_element_shape_t shape = {0, 0, 0, 0};
    switch (element) {
        // NOLINTBEGIN(bugprone-branch-clone): elements of equal size have equal rows
        OPAL_INTEGER_ELEMENTS(OPAL_SHAPE_OF_NUMBER)
        OPAL_REAL_ELEMENTS(OPAL_SHAPE_OF_NUMBER)
        OPAL_COMPLEX_ELEMENTS(OPAL_SHAPE_OF_COMPLEX)
        OPAL_PAIR_ELEMENTS(OPAL_SHAPE_OF_PAIR)
        // NOLINTEND(bugprone-branch-clone)
    default:
        break;
    }
    return shape;
}

OPAL_HOST_DEVICE bool opal_shape_is_padded(opal_element_shape_t shape)
{
    return shape.first_size + shape.second_size < shape.extent;
}
