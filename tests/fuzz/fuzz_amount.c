/* Whatever is taken for an amount is in range, and survives being printed. */
#include <stdlib.h>

#include "ledger/amount.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    int64_t amount = 0, again = 0;
    struct error err;

    if (amount_parse((struct slice){(const char *)data, size}, &amount, &err) < 0)
        return 0;
    if (amount < 0 || amount > AMOUNT_MAX ||
        amount_parse(slice_of(AMOUNT_TEXT(amount)), &again, &err) < 0 || again != amount)
        abort();
    return 0;
}
