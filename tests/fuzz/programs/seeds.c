/* Prints a target's seeds as a packed corpus. */
#include "tests/fuzz/targets.h"

#include <string.h>

int main(int count, char **arguments)
{
    const struct fuzz_target *targets[] = {&fuzz_wire,   &fuzz_records, &fuzz_expr, &fuzz_control,
                                           &fuzz_import, &fuzz_config,  &fuzz_files};
    for (size_t i = 0; count == 2 && i < COUNT_OF(targets); i++) {
        if (strcmp(arguments[1], targets[i]->name) != 0)
            continue;
        struct buf inputs = {0};
        targets[i]->seed(&inputs);
        bool written = fwrite(inputs.data, inputs.size, 1, stdout) == 1;
        buf_free(&inputs);
        return written ? 0 : 1;
    }
    fputs("usage: fuzz-seeds wire|records|expr|control|import|config|files > FILE\n", stderr);
    return 2;
}
