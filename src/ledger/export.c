/* The ledger as CSV (RFC 4180) in which a spreadsheet finds nothing to run. */
#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "ledger/book.h"
#include "ledger/report.h"

#define PAGE_ROWS 1000
#define ROW_MAX (2 * KIB)
#define HEADER                                                                           \
    "number,time,kind,item,key,task,added,charged,unmetered,input_tokens,output_tokens," \
    "sandbox_ms\r\n"

/* An apostrophe goes before whatever would start a formula, also where a spreadsheet that splits
 * at semicolons or tabs would start a cell. */
static void append_text(struct buffer *csv, const char *prefix, struct slice text)
{
    bool starts_cell = !*prefix;

    buffer_printf(csv, ",\"%s", text.len ? prefix : "");
    for (size_t i = 0; i < text.len; i++) {
        unsigned char byte = (unsigned char)text.ptr[i];

        byte = byte < ' ' || byte == 0x7f ? ' ' : byte;
        if (starts_cell && strchr("=+-@", byte))
            buffer_append_byte(csv, '\'');
        if (byte == '"')
            buffer_append_byte(csv, '"');
        buffer_append_byte(csv, (char)byte);
        starts_cell = byte == ';' || (starts_cell && (byte == ' ' || byte == '"'));
    }
    buffer_append_byte(csv, '"');
}

static void append_row(struct buffer *csv, const struct store_value *row)
{
    struct ledger_usage usage = usage_read(row + 7);
    bool is_top_up = slice_is(row[2].bytes, KIND_TOP_UP), is_prepaid = row[6].number;
    char time[TIMESTAMP_SIZE];

    buffer_printf(csv, "%" PRId64 ",%s,%s", row[0].number, clock_format(row[1].number, time),
                  row[2].bytes.ptr);
    append_text(csv, "", row[3].bytes);
    /* Without a prefix, an id such as 1234e5 would be read as a number. */
    append_text(csv, SUBJECT_KEY, row[4].bytes);
    append_text(csv, SUBJECT_TASK, row[5].bytes);
    buffer_printf(csv, ",%s,%s,%s,%" PRId64 ",%" PRId64 ",%" PRId64 "\r\n",
                  AMOUNT_TEXT(is_top_up ? usage.cost : 0),
                  AMOUNT_TEXT(!is_top_up && is_prepaid ? usage.cost : 0),
                  AMOUNT_TEXT(is_prepaid ? 0 : usage.cost), usage.input_tokens, usage.output_tokens,
                  usage.sandbox_ms);
}

int report_export(struct store *store, const struct team *team,
                  int (*write)(void *context, struct slice csv, struct error *err), void *context,
                  struct error *err)
{
    _auto_buffer_ struct buffer csv = BUFFER(PAGE_ROWS * ROW_MAX);

    buffer_append(&csv, SLICE(HEADER));
    for (int64_t after = 0;; buffer_clear(&csv)) {
        _auto_rows_ struct store_rows rows = {0};

        if (store_query(store,
                        "SELECT number, at_ms, kind, item, key_id, task_id, prepaid, amount,"
                        " input_tokens, output_tokens, sandbox_ms FROM credit_entries"
                        " WHERE team_id = $1 AND number > $2 ORDER BY number LIMIT $3",
                        STORE_ARGS(STORE_TEXT(team->id), STORE_INT(after), STORE_INT(PAGE_ROWS)),
                        &rows, err) < 0)
            return err->code;
        for (size_t i = 0; i < rows.count; i++) {
            append_row(&csv, store_row(&rows, i));
            after = store_row(&rows, i)->number;
        }
        if (csv.len && write(context, buffer_slice(&csv), err) < 0)
            return err->code;
        if (rows.count < PAGE_ROWS)
            return 0;
    }
}
