/* Each case is a file, and what it must give. The jobs are written as JSON with
 * single quotes, followed by the warnings or the error. */
#include "match/expr/expr.h"
#include "tests/check.h"
#include "tests/unit/temp_dir.h"
#include "tools/import/import.h"

#include <sys/stat.h>

struct outcome {
    const char *key; /* the only one to show, or NULL */
    struct buf text;
};

static bool show_job(void *context, json_t *job, size_t line, struct error *error)
{
    struct outcome *outcome = context;
    if (outcome->text.size > 100000)
        return error_input(error, "enough");
    assert_true(line > 0);
    const json_t *shown = outcome->key ? json_object_get(job, outcome->key) : job;
    char *text = shown ? json_dumps(shown, JSON_ENCODE_ANY | JSON_COMPACT | JSON_SORT_KEYS) : NULL;
    for (char *quote = text; quote && (quote = strchr(quote, '"'));)
        *quote = '\'';
    buf_printf(&outcome->text, "%s%s", outcome->text.size ? " " : "", text ? text : "-");
    free(text);
    return true;
}

static char *import(const char *start, const char *middle, const char *end, const char *key)
{
    struct buf file = {0};
    buf_printf(&file, "%s%s%s", start, middle, end);
    struct outcome outcome = {key};
    struct import_request request = {buf_text(&file), "dir/job.sh", .dry_run = true,
                                     .add_job = show_job, .context = &outcome};
    string_vec warnings = {0};
    struct error error;
    if (!import_jobs(&request, &warnings, &error)) {
        assert_int_equal(error.kind, ERROR_INPUT);
        buf_truncate(&outcome.text, 0);
        buf_printf(&outcome.text, "refused: %s", error.text);
    }
    vec_each (warning, &warnings)
        buf_printf(&outcome.text, " warned: %s", *warning);
    string_vec_free(&warnings);
    buf_free(&file);
    return buf_take_text(&outcome.text);
}

static bool matches(const char *pattern, const char *text)
{
    for (; *pattern && *pattern != '*'; pattern++)
        if (*text++ != *pattern)
            return false;
    if (!*pattern)
        return !*text;
    while (!matches(pattern + 1, text))
        if (!*text++)
            return false;
    return true;
}

struct example {
    const char *lines; /* from line 2 */
    const char *key;
    const char *expected; /* with * for any text */
};

static void check(const char *start, const char *end, const struct example *examples, size_t count)
{
    size_t wrong = 0;
    for (const struct example *example = examples; example < examples + count; example++) {
        const char *last = strcasestr(example->lines, "queue") ? "" : end;
        char *got = import(start, example->lines, last, example->key);
        if (!matches(example->expected, got)) {
            print_error("%s\n  gave %s\n  not  %s\n", example->lines, got, example->expected);
            wrong++;
        }
        free(got);
    }
    assert_int_equal(wrong, 0);
}

#define CHECK(start, end, ...)                                                                     \
    check(start, end, (const struct example[]){__VA_ARGS__},                                       \
          sizeof((const struct example[]){__VA_ARGS__}) / sizeof(struct example))
#define CONDOR(...) CHECK("executable = x\n", "\nqueue\n", __VA_ARGS__)
#define SLURM(...) CHECK("#!/bin/sh\n#SBATCH ", "\ntrue\n", __VA_ARGS__)

TEST(formats_are_told_apart_by_content)
{
    static const struct {
        const char *text;
        enum import_format format;
    } cases[] = {
        {"", IMPORT_NONE},
        {"hello there", IMPORT_NONE},
        {"# a comment\n{\"command\": [\"a=b\"],\n\"queue\": \"q\"}", IMPORT_NONE},
        {"// jobs\n[]", IMPORT_NONE},
        {"\n# c\nExecutable=x\n", IMPORT_HTCONDOR},
        {"if true\nQUEUE\nendif", IMPORT_HTCONDOR},
        {"#!/usr/bin/env condor_submit\nexecutable = x\nqueue", IMPORT_HTCONDOR},
        {"#SBATCH -c 2 was here once\nexecutable = x\nqueue", IMPORT_HTCONDOR},
        {"#!/bin/sh\n#SBATCH -c 2\nx=1\nqueue 5", IMPORT_SLURM},
        {"#!/bin/sh\n#SBATCH -c 2\n[ -f x ]", IMPORT_SLURM},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_int_equal(import_format_of(cases[i].text), cases[i].format);
}

TEST(condor_arguments_and_variables)
{
    setenv("IMPORT_A", "1", 1);
    setenv("IMPORT_B", "2", 1);
    CONDOR({"", NULL, "{'clean_env':'true','command':['./x'],'if_needed':'true','input':['x']}"},
           {"Arguments = a \\\"b 'c d'", "command", "['./x','a','\\'b',''c','d'']"},
           {"arguments = \"a 'b  c' '' \"\"d 'it''s'\"", "command",
            "['./x','a','b  c','','\\'d','it's']"},
           {"arguments = a \\\n# b \\\n  c # d", "command", "['./x','a','c','#','d']"},
           {"arguments @=end\na\nb\n@end", "command", "['./x','a','b']"},
           {"arguments = a \"b\"", NULL, "refused: line 2: arguments: *"},
           {"arguments = \"a 'b\"", NULL, "refused: line 2: arguments: *never closed"},
           {"arguments = \"a\" b", NULL, "refused: line 2: arguments: *"},
           {"environment = A=1; B=two words", "env", "['A=1','B=two words']"},
           {"environment = \"A='1 2' B=\"", "env", "['A=1 2','B=']"},
           {"environment = A", NULL, "refused: line 2: environment: *"},
           {"getenv = IMPORT_*, !IMPORT_B", "copy_env", "['IMPORT_*','!IMPORT_B']"},
           {"getenv = True", NULL,
            "{'all_env':'true','command':['./x'],'if_needed':'true','input':['x']}"},
           {"getenv = !IMPORT_A", "env", "-"}, {"getenv = false", "env", "-"});
}

TEST(condor_macros)
{
    setenv("IMPORT_A", "1", 1);
    CONDOR({"env = A=$(Late)$(no)$(no:d$(late))$(DOLLAR)$HOME\nlate = 1", "env", "['A=1d1$$HOME']"},
           {"a = $(a:0)1\na = $(A)2\nenv = A=$(a)", "env", "['A=012']"},
           {"env = A=$ENV(IMPORT_A)$ENV(IMPORT_NO:d)", "env", "['A=1d']"},
           {"n = $(Process)+5\nenv = A=$INT(n,x%03dy) $INT(3*4) $REAL(n,%.2f)", "env",
            "['A=x005y 12 5.00']"},
           {"f = /a/b/c.tar.gz\nenv = A=$Fp(f) $Fd(f) $Fddb(f) $Fn(f) $Fxb(f) $Fnx(f) $Fpn(f)",
            "env", "['A=/a/b/ b/ a/b c.tar gz c.tar.gz /a/b/c.tar']"},
           {"s = abcdef\nenv = A=$SUBSTR(s,1,-2) $SUBSTR(s,-2) $CHOICE(1,p,q) $BASENAME(d/e.c,.c)",
            "env", "['A=bcd ef q e']"},
           {"env = A=$RANDOM_INTEGER(4,5,2)$RANDOM_CHOICE(a,a)", "env", "['A=4a']"},
           {"env = A=$(Cluster)", "env", "['A=1'] warned: line 2: env: $(Cluster) is 1 *"},
           {"n = 2\nif $(n) > 2\nprio = 1\nelif defined n\nif ! defined m\nprio = 2\nendif\nelse\n"
            "prio = 3\nendif",
            "priority", "'2'"},
           {"if version >= 8.4\nprio = 1\nendif", "priority", "'1'"},
           {"if true", NULL, "refused: line 2: if: *endif*"},
           {"else", NULL, "refused: line 2: else: *"},
           {"args = $INT(1,%s)", NULL, "refused: line 2: args: *"},
           {"args = $INT(1,%d%n)", NULL, "refused: line 2: args: *"},
           {"args = $INT(1,%..d)", NULL, "refused: line 2: args: *"},
           {"args = $INT(1,%3+d)", NULL, "refused: line 2: args: *"},
           {"args = $INT(1,%1 9999d)", NULL, "refused: line 2: args: *"},
           {"args = $REAL(1,%1.2.3f)", NULL, "refused: line 2: args: *"},
           {"args = $REAL(1,%.-2f)", NULL, "refused: line 2: args: *"},
           {"args = $REAL(1,%.999f)", NULL, "refused: line 2: args: *"},
           {"args = $INT(1,%-0999d)", NULL, "refused: line 2: args: *"},
           {"env = A=$INT(7,%0+4ld) $REAL(2,%#.f) $INT(255,%.3x)", "env", "['A=+007 2. 0ff']"},
           {"args = $$(Memory)", NULL, "refused: line 2: args: *"},
           {"a = $(b)\nb = $(a)\nargs = $(a)", NULL, "refused: line 4: args: *nested*"});
}

TEST(condor_expansion_is_bounded)
{
    static const char *const seeds[] = {"", "text"};
    for (size_t i = 0; i < COUNT_OF(seeds); i++) {
        struct buf file = {0};
        buf_printf(&file, "executable = $(m40)\nm0 = %s\n", seeds[i]);
        for (int level = 1; level <= 40; level++)
            buf_printf(&file, "m%d = $(m%d)$(m%d)\n", level, level - 1, level - 1);
        char *got = import(buf_text(&file), "", "queue", NULL);
        assert_true(matches("refused: line 1: executable: it expands to more than *", got));
        free(got);
        buf_free(&file);
    }
}

TEST(condor_queue_statements)
{
    temp_dir_write("a.dat", slice_of_string("1, one more\r\n\r\n2 two\r\n"));
    temp_dir_write("b.inc", slice_of_string("prio = 4\n"));
    temp_dir_write("self", slice_of_string("include : self\n"));
    assert_int_equal(mkdir("c.dat", 0700), 0);
    CONDOR(
        {"queue 1000000", "array", "'0-999999'"},
        {"queue 2\nn = 1\nqueue $(n) + 2", "array", "'0-1' '2-4'"},
        {"output = 5%_$(Cluster).$(Process)\nqueue 2\nqueue", "stdout", "'5%%_%j.%a' '5%%_%j.2'"},
        {"output = $INT(Process,%02d)\nqueue 2", "stdout", "'00' '01'"},
        {"batch_name = $(Item)$(ItemIndex)$(Step)$(ProcId)\nqueue 2 in (a, b)", "name",
         "'a000' 'a011' 'b102' 'b113'"},
        {"batch_name = $(v)\nqueue v in [1:-1:2] a b c d e", "name", "'b' 'd'"},
        {"batch_name = $(a)|$(b)\nQueue a,b FROM (\n1 2 3\n# no\n\n4\n)", "name", "'1|2 3' '4|'"},
        {"batch_name = $(a)|$(b)\nqueue a, b from a.dat", "name", "'1|one more' '2|two'"},
        {"queue batch_name matching *.dat a.*", "name", "'a.dat' 'c.dat/'"},
        {"queue batch_name matching files [a-c].dat", "name", "'a.dat'"},
        {"queue batch_name matching dirs *", "name", "'c.dat/'"},
        {"include : b.inc\ninclude ifexist : none", "priority", "'4'"},
        {"include : self", NULL, "refused: line 2: include: *itself?"},
        {"include command : ls", NULL, "refused: line 2: include: *not run"},
        {"queue from ls |", NULL, "refused: line 2: queue: commands are not run*"},
        {"queue from none", NULL, "refused: line 2: queue: *none*"},
        {"queue in (\na", NULL, "refused: line 2: queue: *')'*"},
        {"queue matching *.none", NULL, "refused: line 2: no job was queued*"},
        {"queue -1", NULL, "refused: line 2: queue: *"},
        {"queue many", NULL, "refused: line 2: queue: *"},
        {"# queue", NULL, "refused: line 2: *no 'queue'*"},
        {"args = $(Process)\nqueue 1000000", NULL, "refused: line 3: enough"},
        {"args = $(Process)\nqueue 1000001", NULL,
         "refused: line 3: queue: *at most 1000000 jobs*"},
        {"args = $(Step)\nqueue 500001 in a b", NULL,
         "refused: line 3: queue: *at most 1000000 jobs*"},
        {"args = $(Step)\nqueue 500001 in [::2] a b", NULL, "refused: line 3: enough"},
        {"args = $(Step)\nqueue 999999\nqueue\nqueue\nqueue", NULL,
         "refused: line 5: queue: *at most 1000000 jobs*"},
        {"queue 1000001 in a b", "array", "'0-1000000' '1000001-2000001'"});
}

TEST(condor_requests_and_constraints)
{
    CONDOR(
        {"request_memory = 1.5 GB", "memory", "'1536'"},
        {"request_cpus = 3\nRequestMemory = 100 * RequestCpus", "memory", "'300'"},
        {"request_memory = ifThenElse(MemoryUsage =!= undefined, MemoryUsage, 7)", "memory", "'7'"},
        {"request_disk = 2049", "disk", "'3'"}, {"request_disk = 2g", "disk", "'2048'"},
        {"request_memory = lots", NULL, "refused: line 2: request_memory: *"},
        {"request_cpus = -1", NULL, "refused: line 2: request_cpus: *"},
        {"request_fpga = 2", "resource", "['fpga=2']"},
        {"requirements = TARGET.OpSys == \"LINUX\" && Arch =?= \"INTEL\" && Disk > RequestDisk",
         "require",
         "['os == \\'linux\\' && arch =?= \\'i686\\' && (disk * 1024) > (job.disk * 1024)']"},
        {"requirements = OpSysAndVer != \"RedHat9\" || Target.CUDACapability > 7 && has_avx2",
         "require",
         "['strcat(distro, int(os_version)) != \\'rhel9\\' || gpu_capability > 7 && (\\'avx2\\' in "
         "cpu_flags)']"},
        {"+Site = 1\nrequirements = TARGET.Site == Site && MY.Site && size(\"Memory\")", "require",
         "['Site == job.Site && job.Site && size(\\'Memory\\')']"},
        {"rank = TotalMemory", "prefer", "['memory']"},
        {"requirements = Memory >", NULL, "refused: line 2: requirements: *"},
        {"request_gpus = 1\nrequire_gpus = Capability > 7\ngpus_minimum_memory = 4G\n"
         "gpus_minimum_runtime = 11020\ngpus_maximum_capability = 8.6",
         "require",
         "['gpu_capability > 7','gpu_capability <= 8.6','gpu_memory >= 4096','cuda_version >= "
         "11.2']"},
        {"request_gpus = 1\ngpus_minimum_runtime = 12.10", "require", "['cuda_version >= 12.10']"},
        {"request_gpus = 1\ngpus_minimum_runtime = 12100", "require", "['cuda_version >= 12.10']"},
        {"+A = \"short\"\nMY.B = \"5\"\n+C = 2 + 3\n+D = True\n+E = {1, \"a\"}", "label",
         "['A=short','B=\\'5\\'','C=5','D=true','E=[1, \\'a\\']']"},
        {"+A = Memory", "label", "- warned: line 2: +A: ignored*"},
        {"+A = Memory\nrank = A", NULL, "refused: line 3: rank: *"},
        {"concurrency_limits = Maya:2, db", "limit", "['maya:2','db']"},
        {"max_retries = 3", "retries", "'3'"}, {"hold = True", "hold", "'true'"});
}

TEST(condor_transfers)
{
    CONDOR(
        {"transfer_input_files = a, ./x, d/b, ../c, /e/f, g/", "input",
         "['x','a','d/b=>b','../c=>c','/e/f=>f','g/']"},
        {"transfer_input_files = d/b\npreserve_relative_paths = true", "input", "['x','d/b']"},
        {"input = d/in", NULL, "*'input':['x','d/in=>in']*'stdin':'d/in'}"},
        {"input = d/in\nshould_transfer_files = YES", NULL,
         "*'input':['x','d/in=>in'],'output':['*'],'scratch':'true','stdin':'in'}"},
        {"executable = ../y", NULL, "*'command':['../y'],'if_needed':'true','input':['../y=>y']}"},
        {"transfer_output_remaps = \"a = b\"", NULL, "*'output':['a=>b','.'],'scratch':'true'}"},
        {"should_transfer_files = NO", NULL, "{'clean_env':'true','command':['./x'],'cwd':'.'}"},
        {"transfer_output_files = a, d/b, c\ntransfer_output_remaps = \"c = r/c$(Process)\"",
         "output", "['a','d/b=>b','c=>r/c0']"},
        {"transfer_output_files = \"\"", "output", "-"},
        {"should_transfer_files = NO\ninitialdir = d", NULL,
         "{'clean_env':'true','command':['/*/x'],'cwd':'d'}"},
        {"initialdir = d\noutput = ../o", "stdout", "'/*/d/../o'"},
        {"initialdir = d", "input", "['/*/x=>x']"},
        {"executable = /bin/echo", NULL, "*'command':['/bin/echo'],'if_needed':'true'}"},
        {"executable = /opt/y\ntransfer_executable = false", "command", "['/opt/y']"},
        {"transfer_output_remaps = \"a = /b\"", NULL, "refused: line 2: transfer_output_remaps: *"},
        {"transfer_input_files = a, osdf:///b", NULL,
         "refused: line 2: transfer_input_files: *URL*"});
}

TEST(condor_warns_once_or_refuses)
{
    CONDOR({"log = $(Cluster).log\nuniverse = Vanilla\nnotification = never\nqueue in a b", "cpus",
            "- - warned: line 2: log: ignored: there is no event log; see 'shoal show'"},
           {"request_cpus = 2\nrequirments = 1", "cpus", "'2' warned: line 3: *mean requirements?"},
           {"universe = docker\ndocker_image = a", NULL,
            "refused: line 2: universe: *\nline 3: docker_image: *"},
           {"+SingularityImage = \"a\"", NULL, "refused: line 2: +SingularityImage: *"},
           {"machine_count = 2", NULL, "refused: line 2: machine_count: *"},
           {"what is this", NULL, "refused: line 2: *what is this*"});
}

TEST(slurm_directives)
{
    SLURM({"", NULL,
           "{'all_env':'true','command':['/bin/sh','{script}'],'name':'job.sh',"
           "'script':'#!/bin/sh\\n#SBATCH \\ntrue\\n',"
           "'slurm_variables':'true','stderr':'slurm-%j.out','stdout':'slurm-%j.out'}"},
          {"-J 'a b' # -J c", "name", "'a b'"}, {"-J a\n\n# c\n#SBATCH --job-n b", "name", "'b'"},
          {"-Hc2", "cpus", "'2'"}, {"-c 2\n##SBATCH -c 3", "cpus", "'2'"},
          {"-c 2\necho\n#SBATCH -c 3", "cpus", "'2' warned: line 4: #SBATCH: *"},
          {"--mail-type=ALL --mail-user a", "cpus",
           "- warned: line 2: --mail-type: ignored: no mail is sent; see 'shoal wait'"},
          {"--tiem=5", NULL, "refused: line 2: --tiem: *--time?"},
          {"--mem = 4G", NULL, "refused: line 2: --mem: *"}, {"-c", NULL, "refused: line 2: *"},
          {"-N 1-4 -n1", "cpus", "-"}, {"-N2", NULL, "refused: line 2: --nodes: *"},
          {"--ntasks-per-node=2", NULL, "refused: line 2: --ntasks-per-node: *"},
          {"--container-image=a", NULL, "refused: line 2: --container-image: *"},
          {"hetjob", NULL, "refused: line 2: hetjob: *"},
          {"--begin=now+1hour", NULL, "refused: line 2: --begin: *"});
}

TEST(slurm_steps_and_tasks)
{
    SLURM({"\n time srun -n 1 x -n 2", "script", "'srun() (*\\n#SBATCH \\n time srun*'"},
          {"\nx # srun -n2 x\nmysrun -n2", "script", "'#!/bin/sh\\n*'"},
          {"\nexec srun x", "cpus", "- warned: line 3: srun: *"},
          {"\nsrun -c 2 -n4 x", NULL, "refused: line 3: srun: *not 4*"},
          {"\na=$(srun --nodes 2 x)", NULL, "refused: line 3: srun: *not 2*"},
          {"\nsrun --container-image=a x", NULL, "refused: line 3: srun: *container*"},
          {"-N1 -n4 -c2 --mem-per-cpu=10", NULL, "*SLURM_NTASKS=4*'cpus':'8','memory':'80'*"},
          {"-N1 --ntasks-per-node=3", "cpus", "'3'"},
          {"-n4", NULL, "refused: line 2: --ntasks: *--nodes=1*"},
          {"-N1 -n2 --gpus-per-task=1", NULL, "refused: line 2: --ntasks: *--gpus"},
          {"-N1 -n4\nsrun x", NULL, "refused: line 2: --ntasks: srun (line 3)*"});
}

TEST(slurm_values)
{
    setenv("IMPORT_A", "1", 1);
    SLURM({"-t 90", "timeout", "'5400'"}, {"-t 5:30", "timeout", "'330'"},
          {"-t 1:02:03", "timeout", "'3723'"}, {"-t 1-2", "timeout", "'93600'"},
          {"-t 1-2:3", "timeout", "'93780'"}, {"-t 1-0:0:4", "timeout", "'86404'"},
          {"-t UNLIMITED", "timeout", "-"}, {"-t 1h", NULL, "refused: line 2: --time: *"},
          {"-t 1:2:3:4", NULL, "refused: line 2: --time: *"},
          {"--mem-per-cpu=1g -c 3", "memory", "'3072'"}, {"--mem=100", "memory", "'100'"},
          {"-G 2 --cpus-per-gpu=3", "cpus", "'6'"}, {"--gres=gpu", "gpus", "'1'"},
          {"--gres=gpu:a100:2,fpga:3", NULL, "*'gpus':'2'*gpu_model*'resource':['fpga=3']*"},
          {"--gres=gpu:a:1,gpu:b:1", NULL, "refused: line 2: --gres: *"},
          {"-a 1-9:2%3", "array", "'1-9:2%3'"}, {"-a x", NULL, "refused: line 2: --array: *"},
          {"-p a,b", "queue", "'a' warned: line 2: --partition: *"},
          {"-d afterok:a:b,afterany:c", NULL, "{'after':['a','b'],'after_any':['c'],*"},
          {"-d afternotok:a", NULL, "refused: line 2: --dependency: *"},
          {"-d singleton", NULL, "refused: line 2: --dependency: *"},
          {"-J 5% -a 1 -o %x_%A_%3a_%j_%%", "stderr", "'5%%_%j_%3a_%j_%a_%%'"},
          {"-e e -o o", "stderr", "'e'"}, {"-D d", "cwd", "'d'"},
          {"-o o --open-mode=append", "append", "'true'"}, {"--open-mode=truncate", "append", "-"},
          {"--open-mode=x", NULL, "refused: line 2: --open-mode: *"},
          {"--export=NIL", "clean_env", "'true'"}, {"--export=IMPORT_A", "all_env", "-"},
          {"--export=ALL,IMPORT_A,B=2", NULL, "{'all_env':'true',*'env':['B=2']*"},
          {"--export=IMPORT_A,B=2", "env", "['IMPORT_A=1','B=2']"}, {"--export=NONE", "env", "-"},
          {"--nice=5", "priority", "'-5'"}, {"--nice", "priority", "'-100'"},
          {"-L a@db:2,b", "limit", "['a:2','b']"},
          {"-x n[08-10,3]a,m", "require",
           "['name not in [\\'n08a\\', \\'n09a\\', \\'n10a\\', \\'n3a\\', \\'m\\']']"},
          {"-x n[1-999999]", NULL, "refused: line 2: --exclude: *"},
          {"-w a,b", NULL, "refused: line 2: --nodelist: *"},
          {"-C a&(b", NULL, "refused: line 2: --constraint: *"},
          {"-C a*2", NULL, "refused: line 2: --constraint: *"});
}

static bool judge(void *context, json_t *job, size_t line, struct error *error)
{
    (void)line;
    struct attrs *machine = context;
    const char *text = json_string_value(json_array_get(json_object_get(job, "require"), 0));
    struct expr *expr = expr_compile(text, error);
    bool holds = expr_matches(expr, &(struct scope){machine});
    expr_destroy(expr);
    return holds || error_input(error, "no match");
}

TEST(constraints_mean_the_same_on_our_attributes)
{
    static const char *const attributes[] = {
        "os=linux",          "arch=x86_64",        "distro=ubuntu",
        "os_version=22.04",  "cuda_version=12.10", "cpu_flags=[avx2]",
        "features=[a, b-1]", "ssd=true",           "gpu_model=NVIDIA A100-SXM4-80GB"};
    static const struct {
        const char *line;
        bool holds;
    } cases[] = {
        {"OpSysVer == 2204 && OpSysMajorVer == 22 && OpSysAndVer == \"Ubuntu22\"", true},
        {"\"LINUX\" =?= OpSys && regexp(\"^X86\", Arch) && Microarch >= \"x86_64-v3\"", true},
        {"GPUs_MaxSupportedVersion == 12100 && CUDADriverVersion > 12.9", true},
        {"OpSys == \"WINDOWS\" || has_avx512f", false},
        {"-C a&b-1&ssd&avx2&!c", true},
        {"-C [c|a]", true},
        {"-C a|ssd&c", false},
        {"-C a|(ssd&c)", true},
        {"-G a100_80gb:1", true},
        {"-G a10:1", false},
    };
    struct attrs *machine = attrs_create();
    for (size_t i = 0; i < COUNT_OF(attributes); i++)
        assert_true(attrs_assign(machine, attributes[i], NULL));
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct buf file = {0};
        buf_printf(&file,
                   *cases[i].line == '-' ? "#!/bin/sh\n#SBATCH %s"
                                         : "executable=x\nrequirements=%s\nqueue",
                   cases[i].line);
        string_vec warnings = {0};
        struct error error = {.text = ""};
        import_jobs(&(struct import_request){buf_text(&file), .add_job = judge, .context = machine},
                    &warnings, &error);
        if (!matches(cases[i].holds ? "" : "*no match", error.text))
            fail_msg("%s: %s", cases[i].line, error.text);
        assert_int_equal(warnings.count, 0);
        buf_free(&file);
    }
    attrs_destroy(machine);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(formats_are_told_apart_by_content),
        cmocka_unit_test(condor_arguments_and_variables),
        cmocka_unit_test(condor_macros),
        cmocka_unit_test(condor_expansion_is_bounded),
        TEST_IN_TEMP_DIR(condor_queue_statements),
        cmocka_unit_test(condor_requests_and_constraints),
        cmocka_unit_test(condor_transfers),
        cmocka_unit_test(condor_warns_once_or_refuses),
        cmocka_unit_test(slurm_directives),
        cmocka_unit_test(slurm_steps_and_tasks),
        cmocka_unit_test(slurm_values),
        cmocka_unit_test(constraints_mean_the_same_on_our_attributes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
