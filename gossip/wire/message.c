#include "gossip/wire/message.h"

bool message_open(struct slice bytes, struct message *message)
{
    struct reader in = {.rest = bytes};
    message->type = read_u32(&in);
    message->from = read_u64(&in);
    message->to = read_u64(&in);
    message->reply_to = read_address(&in);
    message->body = in;
    return !in.failed && message->from != 0;
}
