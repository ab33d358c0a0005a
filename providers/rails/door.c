#include "providers/rails/door.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/clock.h"

#define GREETING_TIME (5 * SECOND)
#define MAX_VISITORS 512
/* Out of descriptors a listener stays readable, so it is left alone for a while. */
#define REST (100 * MILLISECOND)

struct visitor {
	struct greeter greeter;
	struct list node;
	struct listener *listener;
	uint64_t leave_at;
};

static void dismiss(struct door *door, struct visitor *visitor)
{
	greeter_close(&visitor->greeter);
	list_remove(&visitor->node);
	door->visitor_count--;
	free(visitor);
}

static void greeted(struct greeter *greeter, int error)
{
	struct visitor *visitor = container_of(greeter, struct visitor, greeter);
	struct door *door = visitor->listener->door;

	if (!error)
		door->greeted(door, greeter, visitor->listener);
	dismiss(door, visitor);
}

static void tidy_by(struct door *door, uint64_t when)
{
	if (!door->timer.when || when < door->timer.when)
		timer_set(door->loop, &door->timer, when);
}

static void tidy(struct timer *timer)
{
	struct door *door = container_of(timer, struct door, timer);
	uint64_t now = clock_now();
	struct visitor *visitor;

	for (unsigned int i = 0; i < door->listener_count; i++)
		source_watch(door->loop, &door->listeners[i].source, EPOLLIN);
	list_for_each_safe(visitor, &door->visitors, node) {
		if (visitor->leave_at > now) {
			tidy_by(door, visitor->leave_at);
			break;
		}
		dismiss(door, visitor);
	}
}

static int admit(struct listener *listener)
{
	int fd = accept4(listener->source.fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
	struct door *door = listener->door;
	struct visitor *visitor;

	if (fd < 0)
		return errno;
	visitor = calloc(1, sizeof(*visitor));
	if (!visitor) {
		close(fd);
		return ENOMEM;
	}
	if (greeter_accept(&visitor->greeter, door->loop, fd, greeted)) {
		free(visitor);
		return ENOMEM;
	}
	visitor->listener = listener;
	visitor->leave_at = clock_now() + GREETING_TIME;
	list_append(&door->visitors, &visitor->node);
	tidy_by(door, visitor->leave_at);
	if (++door->visitor_count > MAX_VISITORS)
		dismiss(door, list_first(&door->visitors, struct visitor, node));
	return 0;
}

static void knocked(struct source *source, UNUSED uint32_t events)
{
	struct listener *listener = container_of(source, struct listener, source);
	int error = admit(listener);

	if (error == EMFILE || error == ENFILE || error == ENOMEM || error == ENOBUFS) {
		source_watch(listener->door->loop, source, 0);
		tidy_by(listener->door, clock_now() + REST);
	}
}

/*
 * The unbound socket comes first, and claims the port without SO_REUSEPORT, which fails if another
 * process has it. Only then is the port shared, with its bound twin.
 */
static int listen_on(struct listener *listener, uint16_t port)
{
	int fd, error;

	/* It would take this host's own calls, and could not answer them. */
	if (listener->bound && listener->interface->state == LINK_DOWN)
		return 0;
	fd = tcp_socket();
	if (fd < 0)
		return errno;
	socket_set(fd, SOL_SOCKET, SO_REUSEADDR, 1);
	socket_set(fd, SOL_SOCKET, SO_REUSEPORT, listener->bound);
	socket_set(fd, IPPROTO_IP, IP_FREEBIND, 1); /* the link may be down */
	error = socket_bind(fd, listener->interface, listener->bound, port);
	if (!error && listen(fd, SOMAXCONN))
		error = errno;
	if (error) {
		close(fd);
		return error;
	}
	socket_set(fd, SOL_SOCKET, SO_REUSEPORT, 1);
	return source_open(listener->door->loop, &listener->source, fd, EPOLLIN, knocked);
}

static void stop_listening(struct door *door)
{
	for (unsigned int i = 0; i < door->listener_count; i++)
		source_close(door->loop, &door->listeners[i].source);
}

static void add_listeners(struct door *door, const struct interface *interface)
{
	for (int bound = 0; bound <= !interface_is_loopback(interface); bound++)
		door->listeners[door->listener_count++] =
			(struct listener){ .door = door, .interface = interface, .bound = bound };
}

int door_open(struct door *door, struct loop *loop, const struct interface *const *interfaces,
	      unsigned int count, struct port_range ports,
	      void (*on_greeting)(struct door *, struct greeter *, const struct listener *))
{
	int error = EADDRINUSE;

	*door = (struct door){ .loop = loop, .timer.fire = tidy, .greeted = on_greeting };
	list_init(&door->visitors);
	for (unsigned int i = 0; i < count; i++)
		add_listeners(door, interfaces[i]);

	for (unsigned int n = 0; n < ports.count && error == EADDRINUSE; n++) {
		error = 0;
		for (unsigned int i = 0; i < door->listener_count && !error; i++) {
			error = listen_on(&door->listeners[i], ports.first + n);
			if (error == ENODEV)
				error = 0; /* deleted: door_rebind() follows when it is back */
		}
		if (error)
			stop_listening(door);
		else
			door->port = ports.first + n;
	}
	return error;
}

void door_extend(struct door *door, const struct interface *interface)
{
	unsigned int first = door->listener_count;

	for (unsigned int i = 0; i < first; i++)
		if (door->listeners[i].interface == interface)
			return;
	if (first + 2 > ARRAY_SIZE(door->listeners))
		return;
	add_listeners(door, interface);
	if (listen_on(&door->listeners[first], door->port))
		door->listener_count = first;
	else if (first + 1 < door->listener_count)
		listen_on(&door->listeners[first + 1],
			  door->port); /* failing that, its twin serves */
}

void door_rebind(struct door *door, const struct interface *interface)
{
	for (unsigned int i = 0; door->port && i < door->listener_count; i++) {
		struct listener *listener = &door->listeners[i];

		if (listener->interface != interface || !listener->bound)
			continue;
		source_close(door->loop, &listener->source);
		listen_on(listener, door->port); /* failing that, its twin serves */
	}
}

void door_close(struct door *door)
{
	struct visitor *visitor;

	if (!door->port)
		return;
	stop_listening(door);
	list_for_each_safe(visitor, &door->visitors, node)
		dismiss(door, visitor);
	timer_cancel(door->loop, &door->timer);
	door->port = 0;
}
