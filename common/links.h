/* The host's network interfaces that have an IPv4 address, and their state, from libnl-3. */
#pragma once

#include <net/if.h>
#include <netinet/in.h>

#include "common/loop.h"

enum link_state {
	LINK_UP,
	LINK_NO_CARRIER,
	LINK_NO_ADDRESS,
	LINK_DOWN, /* by the administrator, or deleted */
};

struct interface {
	char name[IF_NAMESIZE];
	int index;
	in_addr_t address, netmask; /* in network order; its first address when the watch began */
	unsigned int flags;
	bool has_address;
	enum link_state state;
};

struct links {
	struct interface *interfaces; /* the set never changes; by index */
	unsigned int count;
	void (*changed)(struct links *links, struct interface *interface);

	struct loop *loop;
	struct nl_sock *socket;
	struct source source;
};

/* Returns 0 or an errno. @changed is called from @loop when an interface's state or index has. */
int links_watch(struct links *links, struct loop *loop,
		void (*changed)(struct links *, struct interface *));
void links_destroy(struct links *links);

/* NULL if that interface has no IPv4 address. */
const struct interface *links_find(const struct links *links, int index);
bool links_own(const struct links *links, in_addr_t address);
bool interface_is_private(const struct interface *interface);

static inline bool interface_is_loopback(const struct interface *interface)
{
	return interface->flags & IFF_LOOPBACK;
}

static inline bool interface_is_on_link(const struct interface *interface, in_addr_t address)
{
	return !((interface->address ^ address) & interface->netmask);
}
