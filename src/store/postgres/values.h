/* The store's values in PostgreSQL's binary format. */
#pragma once

#include <libpq-fe.h>

#include "base/buffer.h"
#include "store/store.h"

#define PARAMETERS_MAX 64

/* As libpq takes them. It borrows from the values that it was made from. */
struct parameters {
    int count;
    Oid types[PARAMETERS_MAX];
    const char *values[PARAMETERS_MAX];
    int lengths[PARAMETERS_MAX], formats[PARAMETERS_MAX];
    uint64_t numbers[PARAMETERS_MAX];
    struct buffer repaired[PARAMETERS_MAX];
};

int parameters_fill(struct parameters *parameters, const char *sql, const struct store_value *args,
                    struct error *err);
void parameters_free(struct parameters *parameters);

int rows_from_result(const PGresult *result, struct store_rows *ret_rows, struct error *err);
