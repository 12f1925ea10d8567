/* How a derived datatype was made. The recipe is all that there is to know about it: its bounds,
 * layout, signature and contents follow from it. */
#pragma once

#include "ompi/datatype/datatype.h"

/* Which array of MPI_Type_get_contents a constructor's argument belongs in. After a large-count
 * constructor, counts and addresses both go to the large counts. */
typedef enum ompi_argument_role {
    OMPI_ARGUMENT_INTEGER,
    OMPI_ARGUMENT_COUNT,
    OMPI_ARGUMENT_ADDRESS,
} ompi_argument_role_t;

typedef struct ompi_argument {
    ompi_argument_role_t role;
    MPI_Count length;
    const MPI_Count *values;
} ompi_argument_t;

enum { OMPI_MOST_ARGUMENTS = 8 };

typedef struct ompi_recipe {
    int combiner;
    bool large;
    ompi_argument_t arguments[OMPI_MOST_ARGUMENTS]; /* in the constructor's order; the rest empty */
    MPI_Count type_count;
    ompi_datatype_t *const *types;
} ompi_recipe_t;

/* An argument that is one number. It lasts as long as the enclosing block. */
#define OMPI_SCALAR(role, value) \
    { \
        OMPI_ARGUMENT_##role, 1, (const MPI_Count[]) \
        { \
            value \
        } \
    }

/* A copy in one allocation, which references its types. NULL if there is no memory. */
ompi_recipe_t *ompi_recipe_copy(const ompi_recipe_t *recipe);

/* Sets the size, bounds, alignment and layout of a type from a recipe whose arguments have been
 * checked. Fails if they overflow. */
int ompi_recipe_shape(const ompi_recipe_t *recipe, ompi_datatype_t *datatype);

/* A new type, not committed, with a copy of the recipe. */
int ompi_datatype_derive(const ompi_recipe_t *recipe, ompi_datatype_t **derived);

/* Gives the type that stands for a basic one in another representation, with a reference. */
typedef int ompi_substitute_t(void *context, ompi_datatype_t *basic, ompi_datatype_t **substitute);

/* The type that the same recipes make out of substitutes for its basic types. Displacements that
 * were given in bytes stay as they are, and the others scale. */
int ompi_datatype_translate(ompi_datatype_t *datatype, ompi_substitute_t *substitute, void *context,
                            ompi_datatype_t **translation);
