/* A tcp channel's life. Its blob is its number, and its token is the position itself. */
#include <string.h>

#include "providers/queues/responder.h"
#include "providers/rails/tcp/tcp.h"

/* Smaller requests wait for company while others are in flight: a send() each is too slow. */
#define WORTH_A_SEND (32 * KIB)

static struct tcp_channel *tcp_channel_of(struct channel *channel)
{
	return container_of(channel, struct tcp_channel, channel);
}

void tcp_schedule(struct tcp_channel *channel)
{
	if (!channel->path)
		return;
	list_append(&channel->path->ready, &channel->ready);
	if (!channel->path->batch)
		task_defer(channel->loop, &channel->path->flush);
}

static void rnr_wait_over(struct timer *timer)
{
	tcp_schedule(container_of(timer, struct tcp_channel, rnr_timer));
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
	channel->loop = path->loop;
	channel->path = path;
	channel->rnr_timer.fire = rnr_wait_over;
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
	cursor_resume(&base->endpoint->cursor, resume);
	tcp_channel_of(base)->started = true;
}

void tcp_resume_channel(struct channel *base)
{
	tcp_channel_of(base)->issuing = true;
	tcp_schedule(tcp_channel_of(base));
}

void tcp_push_sends(struct channel *base)
{
	struct tcp_channel *channel = tcp_channel_of(base);
	const struct log *log = &base->endpoint->log;

	if (!channel->path || log->next == log_posted(log))
		return;
	if (log->next == log->answered || log_at(log, log->next)->length >= WORTH_A_SEND) {
		tcp_schedule(channel);
	} else {
		/* The acknowledgement of what is in flight brings a dispatch, if no poll does. */
		list_append(&channel->path->ready, &channel->ready);
		if (!channel->path->batch)
			task_defer_lazily(channel->loop, &channel->path->lazy_flush);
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
	timer_cancel(channel->loop, &channel->rnr_timer);
	channel->path = NULL;
	channel->loop->poll_worthy--;
}

bool tcp_fence_channel(struct channel *base, struct token *token, UNUSED bool wait)
{
	tcp_detach_channel(tcp_channel_of(base));
	responder_settled(base->endpoint);
	memcpy(token->bytes, &base->endpoint->cursor.position, sizeof(struct position));
	return true;
}

bool tcp_locate(UNUSED struct channel *base, const struct token *token, struct position *position)
{
	memcpy(position, token->bytes, sizeof(*position));
	return true;
}

void tcp_close_channel(struct channel *base)
{
	tcp_detach_channel(tcp_channel_of(base));
	free(tcp_channel_of(base));
}
