/* Where a process listens, for all its devices: one port of the configured range, on the given
 * interfaces only. */
#pragma once

#include "common/config.h"
#include "providers/rails/greeting.h"

struct door;

/*
 * An address has two sockets. The one bound to the device answers through that device, whatever
 * the routes say. The other takes what arrives by any other way, so that a refused connection
 * always means that the process is gone.
 */
struct listener {
	struct source source;
	struct door *door;
	const struct interface *interface; /* NULL if the listener is unused */
	bool bound;
	/* What the interface was when the socket was made: */
	uint64_t life;
	struct in6_addr address;
	int index;
};

struct door {
	struct loop *loop;
	uint16_t port;				  /* 0 while it is closed */
	struct listener listeners[4 * MAX_RAILS]; /* in pairs, the unbound one first */
	unsigned int listener_count;
	struct in6_addr told_taken;
	struct list visitors; /* that have yet to greet, oldest first */
	unsigned int visitor_count;
	struct timer timer;
	/* The callee may take the connection from @greeter; otherwise it is closed. */
	void (*greeted)(struct door *door, struct greeter *greeter,
			const struct listener *listener);
};

/* Takes the first port that is free on all @interfaces. Returns 0 or an errno. */
int door_open(struct door *door, struct loop *loop, const struct interface *const *interfaces,
	      unsigned int count, struct port_range ports,
	      void (*on_greeting)(struct door *, struct greeter *, const struct listener *));
/* Listens on @interface as well, if the door's port is free there. */
void door_extend(struct door *door, const struct interface *interface);
/* Follows its interfaces, which may have gone, come back, or got other addresses. */
void door_review(struct door *door);
bool door_listens_on(const struct door *door, const struct interface *interface);
void door_close(struct door *door);
