#include "base/suggest.h"

#include <stdint.h>
#include <string.h>
#include <sys/param.h>

#define WORD_MAX 48

/* The insertions, deletions, replacements and swaps of neighbours that turn `a` into `b`. */
static size_t edit_distance(const char *a, size_t a_len, const char *b, size_t b_len)
{
    unsigned char cost[WORD_MAX + 1][WORD_MAX + 1] = {0};

    for (size_t i = 0; i <= a_len; i++) {
        for (size_t j = 0; j <= b_len; j++) {
            size_t best = i + j;
            if (i > 0 && j > 0) {
                best = MIN(cost[i - 1][j], cost[i][j - 1]) + 1U;
                best = MIN(best, cost[i - 1][j - 1] + (a[i - 1] == b[j - 1] ? 0U : 1U));
            }
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                best = MIN(best, cost[i - 2][j - 2] + 1U);
            cost[i][j] = (unsigned char)best;
        }
    }
    return cost[a_len][b_len];
}

void suggestion_consider(struct suggestion *suggestion, const char *candidate)
{
    size_t typed_len = strlen(suggestion->typed), candidate_len = strlen(candidate);
    if (typed_len > WORD_MAX || candidate_len > WORD_MAX)
        return;

    size_t allowed = typed_len < 6 ? 1 : 2;
    size_t distance = edit_distance(suggestion->typed, typed_len, candidate, candidate_len);
    if (typed_len >= 3 && strncmp(candidate, suggestion->typed, typed_len) == 0)
        distance = MIN(distance, allowed);
    if (distance <= allowed && (!suggestion->best || distance < suggestion->distance)) {
        suggestion->best = candidate;
        suggestion->distance = distance;
    }
}
