#include "providers/rails/door.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/descriptor.h"
#include "common/say.h"

#define GREETING_TIME (5 * SECOND)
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
	int fd = descriptor_lift(
		accept4(listener->source.fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC));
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
	if (++door->visitor_count > challenges_allowed())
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

static bool is_wanted(const struct listener *listener)
{
	const struct interface *interface = listener->interface;

	/* On a link that is down, it would take this host's own calls, and could not answer them.
	 */
	return interface && ip_is_set(interface->address) &&
	       (!listener->bound ||
		(interface->state != LINK_DOWN && !interface_is_loopback(interface)));
}

/*
 * The unbound socket comes first, and claims the port without SO_REUSEPORT, which fails if another
 * process has it. Only then is the port shared, with its bound twin.
 */
static int listen_on(struct listener *listener, uint16_t port)
{
	int fd, error;

	if (!is_wanted(listener))
		return 0;
	listener->address = listener->interface->address;
	listener->index = listener->interface->index;
	fd = tcp_socket(ip_family(listener->address));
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

/* Returns the place of @interface's pair; or, if it has none, the count. */
static unsigned int find_pair(const struct door *door, const struct interface *interface)
{
	unsigned int i = 0;

	while (i < door->listener_count && door->listeners[i].interface != interface)
		i += 2;
	return i;
}

static void add_pair(struct door *door, const struct interface *interface)
{
	unsigned int first = find_pair(door, NULL);

	if (first == ARRAY_SIZE(door->listeners))
		return;
	door->listener_count = MAX(door->listener_count, first + 2);
	for (int bound = 0; bound < 2; bound++)
		door->listeners[first + bound] = (struct listener){ .door = door,
								    .interface = interface,
								    .bound = bound,
								    .life = interface->life };
}

/* Whichever of its interfaces has an IPv6 address may lose it with the link. */
static void add_inner_pair(struct door *door)
{
	bool needed = false;

	for (unsigned int i = 0; i < door->listener_count; i += 2)
		needed |= door->listeners[i].interface &&
			  interface_family(door->listeners[i].interface) == AF_INET6;
	if (needed && find_pair(door, &inner_interface) == door->listener_count)
		add_pair(door, &inner_interface);
}

int door_open(struct door *door, struct loop *loop, const struct interface *const *interfaces,
	      unsigned int count, struct port_range ports,
	      void (*on_greeting)(struct door *, struct greeter *, const struct listener *))
{
	int error = EADDRINUSE;

	*door = (struct door){ .loop = loop, .timer.fire = tidy, .greeted = on_greeting };
	list_init(&door->visitors);
	for (unsigned int i = 0; i < count; i++)
		add_pair(door, interfaces[i]);
	add_inner_pair(door);

	for (unsigned int n = 0; n < ports.count && error == EADDRINUSE; n++) {
		error = 0;
		for (unsigned int i = 0; i < door->listener_count && !error; i++) {
			error = listen_on(&door->listeners[i], ports.first + n);
			if (error == ENODEV)
				error = 0; /* deleted: door_review() follows when it is back */
		}
		if (error)
			stop_listening(door);
		else
			door->port = ports.first + n;
	}
	return error;
}

static void close_if_stale(struct door *door, struct listener *listener)
{
	const struct interface *interface = listener->interface;
	struct visitor *visitor;

	if (interface->life != listener->life) {
		list_for_each_safe(visitor, &door->visitors, node)
			if (visitor->listener == listener)
				dismiss(door, visitor);
		listener->interface = NULL;
	} else if (is_wanted(listener) && ip_equal(listener->address, interface->address) &&
		   (!listener->bound || listener->index == interface->index)) {
		return;
	}
	source_close(door->loop, &listener->source);
}

/* Returns 0 or an errno. */
static int open_pair(struct door *door, struct listener *pair)
{
	int error = source_is_open(&pair[0].source) ? 0 : listen_on(&pair[0], door->port);

	if (!error && !source_is_open(&pair[1].source))
		listen_on(&pair[1], door->port); /* failing that, its twin serves */
	return error;
}

void door_review(struct door *door)
{
	char text[IP_TEXT_SIZE];

	/* All are closed first, since two interfaces may have swapped addresses. */
	for (unsigned int i = 0; i < door->listener_count; i++)
		if (door->listeners[i].interface)
			close_if_stale(door, &door->listeners[i]);
	add_inner_pair(door);
	for (unsigned int i = 0; i < door->listener_count; i += 2) {
		struct listener *pair = &door->listeners[i];
		int error = pair->interface ? open_pair(door, pair) : 0;

		if (!error || ip_equal(door->told_taken, pair->address))
			continue;
		door->told_taken = pair->address;
		say("cannot listen on %s, so peers may not reach this process through %s: %s",
		    ip_port_text(pair->address, door->port, text), pair->interface->name,
		    strerror(error));
	}
}

void door_extend(struct door *door, const struct interface *interface)
{
	if (find_pair(door, interface) < door->listener_count)
		return;
	add_pair(door, interface);
	door_review(door);
}

bool door_listens_on(const struct door *door, const struct interface *interface)
{
	unsigned int place = find_pair(door, interface);

	return place < door->listener_count && source_is_open(&door->listeners[place].source);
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
