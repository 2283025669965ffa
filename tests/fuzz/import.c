/* HTCondor submit files and #SBATCH scripts. Whatever an importer hands over must be a job. */
#include "tools/import/import.h"
#include "gossip/wire/codec.h"
#include "node/api/job_options.h"
#include "tests/fuzz/targets.h"
#include "tools/cli/shell_text.h"

enum {
    MAX_JOBS = 20,
};

static bool check_job(void *context, json_t *job, size_t line, struct error *error)
{
    size_t *count = context;
    struct job_spec spec;
    spec_init(&spec);
    REQUIRE(line > 0 && job_options_read(job, &spec, NULL, NULL, error) && spec.command.count > 0);
    spec_free(&spec);
    return ++*count < MAX_JOBS || error_input(error, "enough");
}

static void run(struct slice input)
{
    char *text = alloc_text(input.data, input.size);
    string_vec commands = shell_text_commands(text);
    vec_each (command, &commands)
        REQUIRE(**command);
    string_vec_free(&commands);
    size_t count = 0;
    struct import_request request = {text, .dry_run = true, .no_files = true, .add_job = check_job,
                                     .context = &count};
    string_vec warnings = {0};
    struct error error;
    if (import_format_of(text) != IMPORT_NONE) {
        if (import_jobs(&request, &warnings, &error))
            REQUIRE(count > 0);
        else
            REQUIRE(error.kind == ERROR_INPUT && strncmp(error.text, "line ", 5) == 0);
    }
    string_vec_free(&warnings);
    free(text);
}

static void seed(struct buf *inputs)
{
    static const char *const seeds[] = {
        "executable = d/x\narguments = \"a 'b c' $(Process)\"\nenvironment = A=1;B=$(no:2)\n"
        "output = $(Cluster).$(ProcId)\nlog = l\ninitialdir = d\ninput = i\nqueue 2",
        "executable = x\nf = a/b.c\nf = $(f)d\nargs = $Fdnxq(f) $INT(Step,%03d) $SUBSTR(f,1,-1) "
        "\\\n"
        "$CHOICE(0,a,b) $BASENAME(f,d) $RANDOM_INTEGER(1,9,2) $EVAL(1+1) $REAL(1,%.1f) $ENV(A:b)\n"
        "queue 2 a,b from [0:2:1] (\n1 2\n3, 4\n)",
        "shell = ls\nif defined a\nelif version > 8.1\nv @=e\n1\n@e\nelse\nendif\nqueue in (a, b)",
        "executable = x\n+A = {1, \"b\"}\nrequest_gpus = 1\nrequest_memory = 2 * RequestCpus\n"
        "request_disk = 1 GB\nrequest_x = 1\nrequire_gpus = Capability > 7\nrank = MY.A[0]\n"
        "requirements = TARGET.OpSys == \"LINUX\" && has_avx\ngpus_minimum_runtime = 11.2\nqueue",
        "executable = x\ntransfer_input_files = a, b/\ntransfer_output_files = c/d, e/\n"
        "transfer_output_remaps = \"d = f\"\nconcurrency_limits = a:2\nhold = true\nqueue",
        "#!/usr/bin/env bash\n#SBATCH -J 'a b' -c2 --mem-per-cpu=1G -t 1-2:3 -a 1-9:2%3 -HN1\n"
        "#SBATCH -o %x_%A_%3a_%j%N --gres=gpu:a100:1,x:2 --nice -p a,b -L a@b:2\nsrun x\n#SBATCH "
        "-n2",
        "#!/bin/sh\n#SBATCH -C [a|b]&!c*1 -x n[01-03,7]x[1-2],m -w a --export=A=1,B\n"
        "#SBATCH -d afterok:a:b,c --mail-type END --open-mode=append -D d -i i # c\n",
    };
    for (size_t i = 0; i < COUNT_OF(seeds); i++)
        write_bytes(inputs, slice_of_string(seeds[i]));
}

const struct fuzz_target fuzz_import = {"import", run, seed};
