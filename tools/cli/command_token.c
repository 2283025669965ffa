/* token, token revoke and dashboard: the ways in to the HTTP API. */
#include "tools/cli/commands.h"
#include "tools/cli/print.h"

#define IN_LINK "#token="

struct token_wish {
    bool read_only;
    int64_t life_ms; /* 0 for the agent's default */
    char *user;
};

#define FIELD(name) offsetof(struct token_wish, name)

const struct option token_options[] = {
    {"read-only", NULL, "it may look, but change nothing", FIELD(read_only), OPTION_FLAG},
    {"expires", "DURATION", "how long it is good for (30d)", FIELD(life_ms), OPTION_DURATION, 1,
     MAX_DURATION_MS},
    {0},
};

const struct option revoke_options[] = {
    {"user", "USER", "end all of this user's tokens; for administrators", FIELD(user), OPTION_TEXT},
    {0},
};

static json_t *ask_for_token(struct invocation *it, struct error *error)
{
    struct token_wish wish = {0};
    if (!arguments_apply_own(&it->arguments, &wish, error))
        return NULL;
    json_t *request = json_pack("{s:s,s:b}", "op", "token", "read_only", wish.read_only);
    if (wish.life_ms)
        field_set_integer(request, "life_ms", wish.life_ms);
    return client_ask(&it->client, request, ASK_QUERY, error);
}

static void print_result(const struct invocation *it, const json_t *result, const char *key)
{
    if (it->arguments.json)
        print_json(result);
    else
        print_line(field_text(result, key));
}

bool command_token(struct invocation *it, struct error *error)
{
    json_t *result = ask_for_token(it, error);
    if (!result)
        return false;
    print_result(it, result, "token");
    json_decref(result);
    return true;
}

bool command_dashboard(struct invocation *it, struct error *error)
{
    json_t *result = ask_for_token(it, error);
    if (!result)
        return false;
    bool is_served = field_is_set(result, "http");
    if (is_served) {
        /* A browser sends no fragment, so the token reaches no proxy's log. */
        field_set(result, "link",
                  json_sprintf("%s/" IN_LINK "%s", field_text(result, "http"),
                               field_text(result, "token")));
        print_result(it, result, "link");
    }
    json_decref(result);
    return is_served || error_failed(error, "this agent serves no dashboard: start it with --http "
                                            "8080, or put 'http = 8080' in its configuration file "
                                            "and run 'shoal restart'");
}

static bool revoke_by(struct invocation *it, const char *key, const char *value,
                      struct error *error)
{
    json_t *request = json_pack("{s:s}", "op", "revoke");
    field_set_text(request, key, value);
    return client_tell(&it->client, request, ASK_CHANGE, error);
}

bool command_revoke(struct invocation *it, struct error *error)
{
    const string_vec *tokens = &it->arguments.words;
    struct token_wish wish = {0};
    bool ok = arguments_apply_own(&it->arguments, &wish, error);
    if (ok && wish.user && tokens->count > 0)
        ok = error_input(error, "give either tokens or --user, not both");
    if (ok && tokens->count == 0)
        ok = revoke_by(it, "user", wish.user, error);
    vec_each (word, tokens) {
        const char *fragment = strstr(*word, IN_LINK);
        ok = ok && revoke_by(it, "token", fragment ? fragment + strlen(IN_LINK) : *word, error);
    }
    options_free(revoke_options, &wish);
    return ok;
}
