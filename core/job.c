#include "core/job.h"

#include <string.h>

static const char digits[] = "0123456789abcdef";

void job_to_words(const struct job *job, struct job_words *words)
{
    *words = (struct job_words){.words = {job->recording, job->trace, job->report, words->options}};
    const uint8_t *bytes = (const uint8_t *)&job->options;
    for (size_t index = 0; index < sizeof job->options; index++) {
        words->options[2 * index] = digits[bytes[index] >> 4];
        words->options[2 * index + 1] = digits[bytes[index] & 15];
    }
}

bool job_from_words(struct job *job, int count, char *const *words)
{
    const size_t length = 2 * sizeof job->options;
    if (count != JOB_WORDS || strspn(words[3], digits) != length || words[3][length])
        return false;
    *job = (struct job){words[0], words[1], words[2], {0}};
    uint8_t *bytes = (uint8_t *)&job->options;
    for (size_t index = 0; index < length; index++)
        bytes[index / 2] = bytes[index / 2] << 4 | (strchr(digits, words[3][index]) - digits);
    return true;
}
