#include "common/links.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/if.h>
#include <netlink/msg.h>
#include <netlink/route/addr.h>
#include <netlink/route/link.h>
#include <stdlib.h>
#include <string.h>

static enum link_state state_of(const struct interface *interface)
{
	if (!(interface->flags & IFF_UP))
		return LINK_DOWN;
	if (!(interface->flags & IFF_LOWER_UP))
		return LINK_NO_CARRIER;
	return interface->has_address ? LINK_UP : LINK_NO_ADDRESS;
}

static void settle(struct links *links, struct interface *interface, bool moved)
{
	enum link_state state = state_of(interface);

	if (state == interface->state && !moved)
		return;
	interface->state = state;
	links->changed(links, interface);
}

static bool ipv4_of(struct rtnl_addr *address, in_addr_t *ipv4)
{
	struct nl_addr *local = rtnl_addr_get_local(address);

	if (!local || nl_addr_get_family(local) != AF_INET)
		return false;
	memcpy(ipv4, nl_addr_get_binary_addr(local), sizeof(*ipv4));
	return true;
}

#define for_each_object(object, cache)                             \
	for (void *(object) = nl_cache_get_first(cache); (object); \
	     (object) = nl_cache_get_next(object))

/* Finds @wanted among the addresses of interface @index; or, if it is 0, the first of them. */
static struct rtnl_addr *find_address(struct nl_cache *addresses, int index, in_addr_t wanted)
{
	in_addr_t ipv4;

	for_each_object(address, addresses)
		if (rtnl_addr_get_ifindex(address) == index && ipv4_of(address, &ipv4) &&
		    (!wanted || ipv4 == wanted))
			return address;
	return NULL;
}

static int list_interfaces(struct links *links, struct nl_cache *all, struct nl_cache *addresses)
{
	links->interfaces = calloc(nl_cache_nitems(all) + 1, sizeof(*links->interfaces));
	if (!links->interfaces)
		return ENOMEM;

	for_each_object(link, all) {
		struct interface *interface = &links->interfaces[links->count];
		struct rtnl_addr *address = find_address(addresses, rtnl_link_get_ifindex(link), 0);

		if (!address)
			continue;
		snprintf(interface->name, sizeof(interface->name), "%s", rtnl_link_get_name(link));
		interface->index = rtnl_link_get_ifindex(link);
		interface->flags = rtnl_link_get_flags(link);
		interface->has_address = ipv4_of(address, &interface->address);
		interface->netmask = htonl(UINT64_MAX << (32 - rtnl_addr_get_prefixlen(address)));
		interface->state = state_of(interface);
		links->count++;
	}
	return 0;
}

static int refresh_interfaces(struct links *links, struct nl_cache *all, struct nl_cache *addresses)
{
	for (unsigned int i = 0; i < links->count; i++) {
		struct interface *interface = &links->interfaces[i];
		struct rtnl_link *link = rtnl_link_get_by_name(all, interface->name);
		int before = interface->index;

		interface->flags = link ? rtnl_link_get_flags(link) : 0;
		interface->index = link ? rtnl_link_get_ifindex(link) : before;
		interface->has_address =
			find_address(addresses, interface->index, interface->address);
		rtnl_link_put(link);
		settle(links, interface, interface->index != before);
	}
	return 0;
}

static int with_dump(struct links *links,
		     int (*use)(struct links *, struct nl_cache *, struct nl_cache *))
{
	struct nl_cache *all = NULL, *addresses = NULL;
	struct nl_sock *socket = nl_socket_alloc();
	int error;

	errno = 0;
	if (socket && !nl_connect(socket, NETLINK_ROUTE) &&
	    !rtnl_link_alloc_cache(socket, AF_UNSPEC, &all) &&
	    !rtnl_addr_alloc_cache(socket, &addresses))
		error = use(links, all, addresses);
	else
		error = errno ?: EIO;
	nl_cache_free(addresses);
	nl_cache_free(all);
	nl_socket_free(socket);
	return error;
}

struct notice {
	struct links *links;
	int type;
};

/* Interfaces are known by name, so that one that is deleted and made again is the same rail. */
static void link_noticed(struct nl_object *object, void *argument)
{
	const struct notice *notice = argument;
	struct rtnl_link *link = (struct rtnl_link *)object;
	const char *name = rtnl_link_get_name(link);

	/* A bridge announces its ports too, and deletes them when they merely leave it. */
	if (!name || rtnl_link_get_family(link) == AF_BRIDGE)
		return;
	for (unsigned int i = 0; i < notice->links->count; i++) {
		struct interface *interface = &notice->links->interfaces[i];
		int before = interface->index;

		if (strcmp(interface->name, name) != 0)
			continue;
		interface->index = rtnl_link_get_ifindex(link);
		interface->flags = notice->type == RTM_NEWLINK ? rtnl_link_get_flags(link) : 0;
		settle(notice->links, interface, interface->index != before);
	}
}

static void address_noticed(struct nl_object *object, void *argument)
{
	const struct notice *notice = argument;
	struct rtnl_addr *address = (struct rtnl_addr *)object;
	in_addr_t ipv4;

	for (unsigned int i = 0; i < notice->links->count; i++) {
		struct interface *interface = &notice->links->interfaces[i];

		if (interface->index != rtnl_addr_get_ifindex(address) ||
		    !ipv4_of(address, &ipv4) || ipv4 != interface->address)
			continue;
		interface->has_address = notice->type == RTM_NEWADDR;
		settle(notice->links, interface, false);
	}
}

static int noticed(struct nl_msg *message, void *links)
{
	struct notice notice = { links, nlmsg_hdr(message)->nlmsg_type };

	if (notice.type == RTM_NEWLINK || notice.type == RTM_DELLINK)
		nl_msg_parse(message, link_noticed, &notice);
	else if (notice.type == RTM_NEWADDR || notice.type == RTM_DELADDR)
		nl_msg_parse(message, address_noticed, &notice);
	return NL_OK;
}

static void readable(struct source *source, UNUSED uint32_t events)
{
	struct links *links = container_of(source, struct links, source);
	char stale;

	if (nl_recvmsgs_default(links->socket) != -NLE_NOMEM)
		return;
	/* The socket overflowed. What it still holds is older than what was lost. */
	while (recv(source->fd, &stale, 1, MSG_DONTWAIT) >= 0)
		;
	with_dump(links, refresh_interfaces);
}

static int subscribe(struct links *links)
{
	int fd;

	links->socket = nl_socket_alloc();
	if (!links->socket)
		return ENOMEM;
	nl_socket_disable_seq_check(links->socket);
	nl_socket_modify_cb(links->socket, NL_CB_VALID, NL_CB_CUSTOM, noticed, links);
	if (nl_connect(links->socket, NETLINK_ROUTE) || nl_socket_set_nonblocking(links->socket) ||
	    nl_socket_add_memberships(links->socket, RTNLGRP_LINK, RTNLGRP_IPV4_IFADDR, 0))
		return errno ?: EIO;

	/* The loop and libnl each close their own. */
	fd = fcntl(nl_socket_get_fd(links->socket), F_DUPFD_CLOEXEC, 0);
	return fd < 0 ? errno : source_open(links->loop, &links->source, fd, EPOLLIN, readable);
}

int links_watch(struct links *links, struct loop *loop,
		void (*changed)(struct links *, struct interface *))
{
	int error;

	*links = (struct links){ .loop = loop, .changed = changed };
	/* In this order no change is missed. */
	error = subscribe(links) ?: with_dump(links, list_interfaces);
	if (error)
		links_destroy(links);
	return error;
}

void links_destroy(struct links *links)
{
	source_close(links->loop, &links->source);
	nl_socket_free(links->socket);
	free(links->interfaces);
	*links = (struct links){ 0 };
}

const struct interface *links_find(const struct links *links, int index)
{
	for (unsigned int i = 0; i < links->count; i++)
		if (links->interfaces[i].index == index)
			return &links->interfaces[i];
	return NULL;
}

bool links_own(const struct links *links, in_addr_t address)
{
	for (unsigned int i = 0; i < links->count; i++)
		if (links->interfaces[i].address == address)
			return true;
	return false;
}

/* RFC 1918, and RFC 6598's shared range, which clouds use in the same way. */
bool interface_is_private(const struct interface *interface)
{
	uint32_t address = ntohl(interface->address);

	return address >> 24 == 10 || address >> 20 == (172 << 4 | 1) ||
	       address >> 16 == (192 << 8 | 168) || address >> 22 == (100 << 2 | 1);
}
