/* libFuzzer's target: reads any bytes as a trace, into the report. */
#include "core/files.h"
#include "core/log.h"
#include "scripts/cli/nsys_export.h"
#include "scripts/cli/report_input.h"

#include <fcntl.h>
#include <unistd.h>

/* No input may start another program. */
enum reading nsys_import_report(const char *path, struct imports imports)
{
    (void)path, (void)imports;
    return READ_FAILED;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    log_set_level(LOG_OFF);
    char *path = "input";
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    file_write(fd, data, size);
    close(fd);
    report_data_free(inputs_load_report(&path, 1, NULL));
    return 0;
}
