#include "node/core/charter.h"

#include <inttypes.h>
#include <stdio.h>

static struct key article_key(uint32_t scope, const char *name, size_t size)
{
    struct key key = key_of_bytes((struct slice){(const uint8_t *)name, size});
    key.high += scope;
    return key;
}

static void forget_contexts(struct charter *charter)
{
    map_each (entry, &charter->contexts)
        job_context_release(entry->value);
    map_free(&charter->contexts);
    charter->classes_are_stale = true;
}

void charter_free(struct charter *charter, struct record_pool *records)
{
    map_each (entry, &charter->articles) {
        struct article *article = entry->value;
        vec_each (field, &article->fields)
            record_release(records, field->record);
        vec_free(&article->fields);
        if (article->settings)
            queue_settings_free(article->settings);
        free(article->settings);
        free((char *)article->name);
    }
    map_free_values(&charter->articles);
    forget_contexts(charter);
    string_vec_free(&charter->watched);
}

const struct article *charter_find(const struct charter *charter, enum setting_scope scope,
                                   const char *name)
{
    if (charter->articles.count == 0)
        return NULL;
    return map_get(&charter->articles, article_key(scope, name, strlen(name)));
}

static struct provision *find_field(const struct article *article, const char *name)
{
    if (article)
        vec_each (field, &article->fields)
            if (strcmp(field->change->field, name) == 0)
                return field;
    return NULL;
}

const struct provision *article_field(const struct article *article, const char *field)
{
    const struct provision *found = find_field(article, field);
    return found && found->change->values.count > 0 ? found : NULL;
}

const char *article_value(const struct article *article, const char *field)
{
    const struct provision *found = article_field(article, field);
    return found ? found->change->values.items[0] : NULL;
}

bool article_is_declared(const struct article *article)
{
    return article_field(article, FIELD_DECLARED) != NULL;
}

bool field_is_a_cap(const char *field)
{
    return strcmp(field, "max") == 0 || strcmp(field, "user-max") == 0 ||
           strcmp(field, "surplus") == 0;
}

static bool is_sound(const struct setting_change *change)
{
    if (change->scope == SCOPE_QUEUE)
        return queue_name_check(change->name, NULL);
    if (change->scope == SCOPE_LIMIT)
        return limit_name_check(change->name, NULL);
    return change->scope == SCOPE_MACHINE || change->scope == SCOPE_CAP ||
           change->scope == SCOPE_TOKENS;
}

static struct article *obtain_article(struct charter *charter, const struct setting_change *change)
{
    struct key key = article_key(change->scope, change->name, strlen(change->name));
    struct article *article = map_get(&charter->articles, key);
    if (article)
        return article;
    article = alloc_one(struct article);
    *article = (struct article){(enum setting_scope)change->scope, alloc_string(change->name)};
    if (change->scope == SCOPE_QUEUE) {
        article->settings = alloc_one(struct queue_settings);
        queue_settings_init(article->settings);
    }
    map_put(&charter->articles, key, article);
    return article;
}

/* A value that this version cannot read stands for the default, whatever was there before. */
static void set_on_queue(struct charter *charter, struct article *article,
                         const struct setting_change *change)
{
    if (!queue_settings_set(article->settings, change->field, &change->values, NULL))
        queue_settings_set(article->settings, change->field, &(string_vec){0}, NULL);
    charter->has_queue_caps |= field_is_a_cap(change->field);
    if (strcmp(change->field, "require") == 0 || strcmp(change->field, "prefer") == 0) {
        charter->adds_rules = true;
        forget_contexts(charter);
    }
}

static bool outranks(struct provision a, struct provision b)
{
    int order = COMPARE(a.change->version, b.change->version);
    return (order ? order : record_id_compare(a.record->id, b.record->id)) > 0;
}

void charter_apply(struct charter *charter, struct record_pool *records,
                   const struct record *record, int64_t now_ms)
{
    vec_each (change, &entry_of(record)->settings) {
        if (!is_sound(change))
            continue;
        struct article *article = obtain_article(charter, change);
        struct provision *old = find_field(article, change->field);
        struct provision next = {record, change};
        article->changes++;
        if (old && !outranks(next, *old))
            continue;
        record_retain(record);
        if (old) {
            record_release(records, old->record);
            *old = next;
        } else {
            vec_push(&article->fields, next);
        }
        article->changed_ms = now_ms;
        if (article->settings)
            set_on_queue(charter, article, change);
    }
}

void charter_watch(struct charter *charter, const struct machine *machine)
{
    if (class_watch(&charter->watched, machine))
        forget_contexts(charter);
}

size_t charter_path(const struct charter *charter, const char *queue,
                    const struct article *path[MAX_QUEUE_DEPTH])
{
    size_t count = 0;
    for (size_t size = 0; charter->articles.count > 0 && count < MAX_QUEUE_DEPTH; size++) {
        size += strcspn(queue + size, ".");
        path[count] = map_get(&charter->articles, article_key(SCOPE_QUEUE, queue, size));
        count += path[count] != NULL;
        if (!queue[size])
            break;
    }
    return count;
}

static void append_copies(string_vec *to, const string_vec *texts)
{
    vec_each (text, texts)
        vec_push(to, alloc_string(*text));
}

static struct job_context *create_context(const struct charter *charter, const char *queue)
{
    struct job_context *context = alloc_one(struct job_context);
    context->references = 1;
    const struct article *path[MAX_QUEUE_DEPTH];
    size_t depth = charter_path(charter, queue, path);
    for (size_t i = 0; i < depth; i++) {
        append_copies(&context->require, &path[i]->settings->require);
        append_copies(&context->prefer, &path[i]->settings->prefer);
    }
    append_copies(&context->watched, &charter->watched);

    const string_vec *parts[] = {&context->require, &context->prefer, &context->watched};
    struct buf bytes = {0};
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        write_count(&bytes, parts[i]->count);
        vec_each (text, parts[i])
            write_text(&bytes, *text);
    }
    context->key = key_of_bytes(buf_slice(&bytes));
    buf_free(&bytes);
    return context;
}

struct job_context *charter_context(struct charter *charter, const char *queue)
{
    if (!charter->adds_rules && charter->watched.count == 0)
        return NULL;
    struct key key = article_key(SCOPE_QUEUE, queue, strlen(queue));
    struct job_context *context = map_get(&charter->contexts, key);
    if (!context) {
        context = create_context(charter, queue);
        map_put(&charter->contexts, key, context);
    }
    return context->require.count + context->prefer.count + context->watched.count ? context : NULL;
}

uint64_t charter_changes_for(const struct charter *charter, const struct job_spec *spec)
{
    const struct article *path[MAX_QUEUE_DEPTH];
    uint64_t changes = 0;
    for (size_t i = charter_path(charter, spec_queue(spec), path); i-- > 0;)
        changes += path[i]->changes;
    vec_each (text, &spec->limits) {
        struct limit_use use;
        const struct article *limit = limit_use_parse(*text, &use, NULL)
                                          ? charter_find(charter, SCOPE_LIMIT, use.name)
                                          : NULL;
        changes += limit ? limit->changes : 0;
    }
    return changes;
}

struct id_text charter_id_text(node_id id)
{
    struct id_text text;
    snprintf(text.text, sizeof(text.text), "%016" PRIx64, id);
    return text;
}

void charter_draft(const struct charter *charter, setting_change_vec *draft,
                   enum setting_scope scope, const char *name, const char *field,
                   const string_vec *values)
{
    const struct provision *old = find_field(charter_find(charter, scope, name), field);
    struct setting_change change = {scope, alloc_string(name), alloc_string(field),
                                    old ? old->change->version + 1 : 1};
    if (values)
        append_copies(&change.values, values);
    /* Within one record, the last word counts. */
    vec_each (earlier, draft)
        if (earlier->scope == scope && strcmp(earlier->name, name) == 0 &&
            strcmp(earlier->field, field) == 0)
            change.version = earlier->version + 1;
    vec_push(draft, change);
}

void charter_draft_text(const struct charter *charter, setting_change_vec *draft,
                        enum setting_scope scope, const char *name, const char *field,
                        const char *value)
{
    char *item = (char *)value;
    charter_draft(charter, draft, scope, name, field, &(string_vec){&item, value != NULL});
}
