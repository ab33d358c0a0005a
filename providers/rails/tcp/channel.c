/* A tcp channel's life. Its blob is its number. */
#include <string.h>

#include "providers/rails/tcp/tcp.h"

/* Smaller requests wait for company while others are in flight: a send() each is too slow. */
#define WORTH_A_SEND (32 * KIB)

static struct tcp_channel *tcp_channel_of(struct channel *channel)
{
	return container_of(channel, struct tcp_channel, channel);
}

static void schedule(struct framer *framer)
{
	struct tcp_channel *channel = container_of(framer, struct tcp_channel, framer);
	if (!channel->path)
		return;
	list_append(&channel->path->ready, &channel->ready);
	if (!channel->path->batch)
		task_defer(channel->framer.loop, &channel->path->flush);
}

struct channel *tcp_open_channel(struct rail_path *base, struct endpoint *endpoint)
{
	struct tcp_path *path = tcp_path_of(base);
	struct tcp_channel *channel = calloc(1, sizeof(*channel));

	if (!channel)
		return NULL;
	/* By the rail, so that a number from a closed path means nothing on its successor. */
	do
		channel->number = ++tcp_rail_of(path)->last_channel;
	while (!channel->number || table_find(&path->channels, channel->number));
	if (!table_insert(&path->channels, channel->number, channel)) {
		free(channel);
		return NULL;
	}
	channel->channel = (struct channel){ .ops = base->rail->ops, .endpoint = endpoint };
	framer_init(&channel->framer, endpoint, path->loop, schedule);
	channel->path = path;

	list_append(&path->channel_list, &channel->node);
	path->loop->poll_worthy++;
	return &channel->channel;
}

bool tcp_name_channel(struct channel *base, struct blob *blob)
{
	memcpy(blob->bytes, &tcp_channel_of(base)->number, sizeof(uint32_t));
	return true;
}

bool tcp_connect_channel(struct channel *base, const struct blob *remote)
{
	memcpy(&tcp_channel_of(base)->remote_number, remote->bytes, sizeof(uint32_t));
	return true;
}

void tcp_start_channel(struct channel *base, struct position resume)
{
	framer_start(&tcp_channel_of(base)->framer, resume);
}

void tcp_resume_channel(struct channel *base)
{
	framer_resume(&tcp_channel_of(base)->framer);
}

void tcp_push_sends(struct channel *base)
{
	struct tcp_channel *channel = tcp_channel_of(base);
	const struct log *log = &base->endpoint->log;

	if (!channel->path || log->next == log_posted(log))
		return;
	if (log->next == log->answered || log_at(log, log->next)->length >= WORTH_A_SEND) {
		schedule(&channel->framer);
	} else {
		/* The acknowledgement of what is in flight brings a dispatch, if no poll does. */
		list_append(&channel->path->ready, &channel->ready);
		if (!channel->path->batch)
			task_defer_lazily(channel->framer.loop, &channel->path->lazy_flush);
	}
}

void tcp_detach_channel(struct tcp_channel *channel)
{
	struct tcp_path *path = channel->path;

	if (!path)
		return;
	tcp_copy_aside(path);
	if (path->recipient == channel)
		path->recipient = NULL;
	table_remove(&path->channels, channel->number);
	list_remove(&channel->node);
	list_remove(&channel->ready);
	framer_stop(&channel->framer);
	channel->path = NULL;
	channel->framer.loop->poll_worthy--;
}

bool tcp_fence_channel(struct channel *base, struct token *token, UNUSED bool wait)
{
	tcp_detach_channel(tcp_channel_of(base));
	framer_fence(&tcp_channel_of(base)->framer, token);
	return true;
}

void tcp_close_channel(struct channel *base)
{
	tcp_detach_channel(tcp_channel_of(base));
	free(tcp_channel_of(base));
}
