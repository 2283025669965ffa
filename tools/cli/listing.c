#include "tools/cli/listing.h"

#include "tools/cli/print.h"

static bool take_page(void *context, json_t *page, struct error *error)
{
    (void)error;
    struct listing *listing = context;
    const json_t *items = json_object_get(page, listing->key);
    if (listing->as_json)
        print_json_items(items, &listing->count);
    for (size_t i = 0; !listing->as_json && i < json_array_size(items); i++)
        listing->add_row(&listing->grid, json_array_get(items, i));
    return true;
}

bool listing_print(struct listing *listing, struct client *client, json_t *request,
                   const char *cursor_key, struct error *error)
{
    bool ok = client_ask_pages(client, request, cursor_key, take_page, listing, error);
    if (ok && listing->as_json)
        print_json_end(listing->count, "");
    else if (ok)
        grid_print(&listing->grid);
    grid_free(&listing->grid);
    return ok;
}
