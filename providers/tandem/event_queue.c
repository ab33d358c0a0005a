#include "providers/tandem/event_queue.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

static bool deliver(const struct event_queue *queue, const struct event *event)
{
	return send(queue->source.fd, event, queue->event_size, MSG_DONTWAIT | MSG_NOSIGNAL) > 0;
}

static void deliver_backlog(struct event_queue *queue)
{
	size_t delivered = 0;

	while (delivered < queue->backlog_count && deliver(queue, &queue->backlog[delivered]))
		delivered++;
	queue->backlog_count -= delivered;
	if (delivered)
		memmove(queue->backlog, queue->backlog + delivered,
			queue->backlog_count * sizeof(struct event));
	source_watch(queue->loop, &queue->source, queue->backlog_count ? EPOLLOUT : 0);
}

static void ready(struct source *source, uint32_t events)
{
	struct event_queue *queue = container_of(source, struct event_queue, source);

	if (events & (EPOLLHUP | EPOLLERR))
		source_close(queue->loop, source);
	else
		deliver_backlog(queue);
}

int event_queue_create(struct event_queue *queue, struct loop *loop, size_t event_size)
{
	int ends[2], error;

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
		return errno;
	*queue = (struct event_queue){ .loop = loop,
				       .client_fd = ends[0],
				       .event_size = event_size };
	error = source_open(loop, &queue->source, ends[1], 0, ready);
	if (error)
		close(ends[0]);
	return error;
}

void event_queue_destroy(struct event_queue *queue)
{
	source_close(queue->loop, &queue->source);
	free(queue->backlog);
}

static bool reserve(struct event_queue *queue, size_t more)
{
	size_t needed = queue->backlog_count + more;
	struct event *grown;

	if (needed <= queue->backlog_capacity)
		return true;
	grown = reallocarray(queue->backlog, 2 * needed, sizeof(*grown));
	if (!grown)
		return false;
	queue->backlog = grown;
	queue->backlog_capacity = 2 * needed;
	return true;
}

bool event_queue_add(struct event_queue *queue, const void *object, uint32_t type)
{
	struct event event = { .object = (uintptr_t)object, .type = type };

	if (!source_is_open(&queue->source))
		return false;
	if (!queue->backlog_count && deliver(queue, &event))
		return true;
	if (!reserve(queue, 1))
		return false;
	queue->backlog[queue->backlog_count++] = event;
	source_watch(queue->loop, &queue->source, EPOLLOUT);
	return true;
}

static uint32_t drop_from_backlog(struct event_queue *queue, const void *object)
{
	size_t before = queue->backlog_count;

	queue->backlog_count = 0;
	for (size_t i = 0; i < before; i++)
		if (queue->backlog[i].object != (uintptr_t)object)
			queue->backlog[queue->backlog_count++] = queue->backlog[i];
	return before - queue->backlog_count;
}

/*
 * Each unread event goes round through the socket, unless it concerns @object. Returns how many
 * did. If those are the first, and @most in number, the rest stay where they are.
 */
static uint32_t sift(struct event_queue *queue, const void *object, uint32_t most)
{
	struct event event = { 0 }, *kept;
	size_t unread, count = 0;
	uint32_t dropped = 0;
	int bytes = 0;

	ioctl(queue->client_fd, FIONREAD, &bytes);
	unread = bytes / queue->event_size;
	/* Without the memory, a client that is reading may see them out of order. */
	kept = unread ? calloc(unread, sizeof(*kept)) : NULL;
	for (bool any_kept = false; unread && (any_kept || dropped < most); unread--) {
		if (recv(queue->client_fd, &event, queue->event_size, MSG_DONTWAIT) <= 0)
			break;
		any_kept |= event.object != (uintptr_t)object;
		if (event.object == (uintptr_t)object)
			dropped++;
		else if (kept)
			kept[count++] = event;
		else
			deliver(queue, &event);
	}
	for (size_t i = 0; i < count; i++)
		if (!deliver(queue, &kept[i]))
			event_queue_add(queue, (void *)(uintptr_t)kept[i].object, kept[i].type);
	free(kept);
	return dropped;
}

uint32_t event_queue_withdraw(struct event_queue *queue, const void *object, uint32_t raised)
{
	uint32_t dropped = drop_from_backlog(queue, object);

	if (dropped < raised && source_is_open(&queue->source))
		dropped += sift(queue, object, raised - dropped);
	return dropped;
}
