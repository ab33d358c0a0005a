/* RDMA netlink: the list of devices, and what libibverbs and Tandem's tools ask about each. */
#include <fcntl.h>
#include <linux/netlink.h>
#include <rdma/ib_user_ioctl_verbs.h>
#include <rdma/mlx5-abi.h>
#include <rdma/rdma_netlink.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "tests/connectx/device/nic.h"

/* Each node is /dev/zero, whose number is encoded so. */
#define NODE_NUMBER 0x105
/* No provider lists it. */
#define STRANGE_DRIVER 99

struct reply {
	const struct nlmsghdr *request;
	struct nlmsghdr *last;
	size_t size;
	_Alignas(struct nlmsghdr) char bytes[4096];
};

static void append(struct reply *reply, const void *bytes, size_t size)
{
	memcpy(reply->bytes + reply->size, bytes, size);
	reply->size += NLMSG_ALIGN(size);
	reply->last->nlmsg_len += NLMSG_ALIGN(size);
}

static void begin(struct reply *reply, uint16_t type, uint16_t flags)
{
	reply->last = (struct nlmsghdr *)(reply->bytes + reply->size);
	*reply->last = (struct nlmsghdr){ NLMSG_HDRLEN, type, flags, reply->request->nlmsg_seq,
					  reply->request->nlmsg_pid };
	reply->size += NLMSG_HDRLEN;
}

static void put(struct reply *reply, uint16_t type, const void *value, size_t size)
{
	append(reply, &(struct nlattr){ NLA_HDRLEN + size, type }, NLA_HDRLEN);
	append(reply, value, size);
}

#define PUT(reply, attribute, type, value) put(reply, attribute, &(type){ value }, sizeof(type))

static void put_name(struct reply *reply, uint16_t type, const char *stem, unsigned int number)
{
	char name[32];

	put(reply, type, name, snprintf(name, sizeof(name), "%s%u", stem, number) + 1);
}

static uint32_t asked(const struct nlmsghdr *request, uint16_t type)
{
	const char *end = (const char *)request + request->nlmsg_len;

	for (const char *at = NLMSG_DATA(request); at < end;) {
		const struct nlattr *attribute = (const struct nlattr *)at;

		if (attribute->nla_type == type)
			return *(const uint32_t *)(attribute + 1);
		at += NLA_ALIGN(MAX(attribute->nla_len, NLA_HDRLEN));
	}
	return UINT32_MAX;
}

static void describe(struct reply *reply, unsigned int device)
{
	PUT(reply, RDMA_NLDEV_ATTR_DEV_INDEX, uint32_t, device);
	put_name(reply, RDMA_NLDEV_ATTR_DEV_NAME, "mlx5_", device);
	PUT(reply, RDMA_NLDEV_ATTR_DEV_NODE_TYPE, uint8_t, IBV_NODE_CA);
	PUT(reply, RDMA_NLDEV_ATTR_NODE_GUID, uint64_t, nic.devices[device].ports[0].link.guid);
	PUT(reply, RDMA_NLDEV_ATTR_PORT_INDEX, uint32_t, nic.settings->ports);
}

static void list_devices(struct reply *reply)
{
	for (unsigned int i = 0; i < nic.settings->devices; i++) {
		begin(reply, reply->request->nlmsg_type, NLM_F_MULTI);
		describe(reply, i);
	}
	begin(reply, NLMSG_DONE, NLM_F_MULTI);
	append(reply, &(int){ 0 }, sizeof(int));
}

/* Returns false if it has no answer. */
static bool answer(struct reply *reply)
{
	const struct nlmsghdr *request = reply->request;
	unsigned int operation = RDMA_NL_GET_OP(request->nlmsg_type);
	uint32_t device = asked(request, RDMA_NLDEV_ATTR_DEV_INDEX);
	const struct port *port;

	if (operation == RDMA_NLDEV_CMD_GET && request->nlmsg_flags & NLM_F_DUMP) {
		list_devices(reply);
		return true;
	}
	begin(reply, request->nlmsg_type, 0);
	if (operation == RDMA_NLDEV_CMD_SYS_GET) {
		PUT(reply, RDMA_NLDEV_SYS_ATTR_COPY_ON_FORK, uint8_t, true);
		return true;
	}
	if (device >= nic.settings->devices)
		return false;
	if (operation == RDMA_NLDEV_CMD_GET) {
		describe(reply, device);
		return true;
	}
	put_name(reply, RDMA_NLDEV_ATTR_DEV_NAME, "mlx5_", device);
	if (operation == RDMA_NLDEV_CMD_GET_CHARDEV) {
		put_name(reply, RDMA_NLDEV_ATTR_CHARDEV_NAME, "uverbs", device);
		PUT(reply, RDMA_NLDEV_ATTR_CHARDEV_ABI, uint64_t, MLX5_IB_UVERBS_ABI_VERSION);
		PUT(reply, RDMA_NLDEV_ATTR_CHARDEV, uint64_t, NODE_NUMBER);
		PUT(reply, RDMA_NLDEV_ATTR_UVERBS_DRIVER_ID, uint32_t,
		    has_quirk(QUIRK_PCI_MATCH) ? STRANGE_DRIVER : RDMA_DRIVER_MLX5);
		return true;
	}
	port = port_find(&nic.devices[device], asked(request, RDMA_NLDEV_ATTR_PORT_INDEX));
	if (operation != RDMA_NLDEV_CMD_PORT_GET || !port)
		return false;
	if (!nic.settings->infiniband)
		PUT(reply, RDMA_NLDEV_ATTR_NDEV_INDEX, uint32_t, port->link.index);
	return true;
}

void netlink_answer(int fd, const void *request)
{
	struct reply reply = { .request = request };
	int kernel = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_USERSOCK);
	struct sockaddr_nl client;
	socklen_t size = sizeof(client);

	nic_lock();
	ports_review(!nic.running); /* or else the hardware is told of changes */
	if (!answer(&reply)) {
		reply.size = 0;
		begin(&reply, NLMSG_ERROR, 0);
		append(&reply, &(struct nlmsgerr){ -EINVAL, *reply.request },
		       sizeof(struct nlmsgerr));
	}
	nic_unlock();
	/* A client that got no answer would wait for ever. */
	if (getsockname(fd, (struct sockaddr *)&client, &size) ||
	    sendto(kernel, reply.bytes, reply.size, 0, (struct sockaddr *)&client, size) < 0)
		fcntl(fd, F_SETFL, O_NONBLOCK);
	close(kernel);
}
