/* Asynchronous events and completion channels. Each is a pipe. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "tests/connectx/device/nic.h"

/* Opened anew, the pipe does not block here whatever it does for the client, and can be read. */
int event_file_open(struct event_file *file, size_t size)
{
	char path[32];
	int ends[2];

	if (pipe2(ends, O_CLOEXEC))
		return -1;
	snprintf(path, sizeof(path), "/proc/self/fd/%d", ends[1]);
	*file = (struct event_file){ open(path, O_RDWR | O_NONBLOCK | O_CLOEXEC), size };
	close(ends[1]);
	if (file->fd >= 0)
		return ends[0];
	close(ends[0]);
	return -1;
}

/* A completion event is the first half of an asynchronous one. */
static void put(const struct event_file *file, const struct ib_uverbs_async_event_desc *event)
{
	while (write(file->fd, event, file->size) < 0)
		if (fcntl(file->fd, F_SETPIPE_SZ, 2 * fcntl(file->fd, F_GETPIPE_SZ)) < 0)
			return;
}

void event_post(const struct event_file *file, uint64_t element, enum ibv_event_type type)
{
	put(file, &(struct ib_uverbs_async_event_desc){ .element = element, .event_type = type });
}

uint32_t events_withdraw(const struct event_file *file, uint64_t element)
{
	struct ib_uverbs_async_event_desc event;
	uint32_t withdrawn = 0;
	int left = 0;

	ioctl(file->fd, FIONREAD, &left);
	for (; left > 0 && read(file->fd, &event, file->size) > 0; left -= file->size) {
		if (event.element == element)
			withdrawn++;
		else
			put(file, &event);
	}
	return withdrawn;
}

void object_raise(struct object *object, enum ibv_event_type type)
{
	object->async_events++;
	event_post(&object->context->events, object->element, type);
}

uint32_t object_silence(struct object *object)
{
	if (object->async_events)
		object->async_events -= events_withdraw(&object->context->events, object->element);
	return object->async_events;
}

void device_raise(const struct device *device, unsigned int port, enum ibv_event_type type)
{
	struct context *context;

	list_for_each(context, &nic.contexts, node)
		if (context->device == device)
			event_post(&context->events, port, type);
}

static void release_channel(struct object *object)
{
	struct channel *channel = (struct channel *)object;

	list_remove(&channel->node);
	close(channel->events.fd);
}

int create_channel(struct command *command)
{
	struct ib_uverbs_create_comp_channel_resp *result = command->out;
	struct channel *channel = object_create(command->context, KIND_CHANNEL, sizeof(*channel));
	int error;

	if (!channel)
		return ENOMEM;
	channel->client_fd =
		event_file_open(&channel->events, sizeof(struct ib_uverbs_comp_event_desc));
	if (channel->client_fd < 0) {
		error = errno;
		object_destroy(command->context, KIND_CHANNEL, channel->object.handle);
		return error;
	}
	channel->object.release = release_channel;
	list_append(&nic.channels, &channel->node);
	descriptor_watch(channel->client_fd);
	result->fd = channel->client_fd;
	return 0;
}
