#include "tests/connectx/link.h"

#include <linux/if_ether.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define MELLANOX_GUID UINT64_C(0x0002c90300000000)
#define LINK_LOCAL UINT64_C(0xfe80000000000000)
/* So that a port's LID is not simply the end of its host's address, as Tandem's own is. */
#define LID_OFFSET 0x1000
/* IPv6, UDP and the packet's header. */
#define OVERHEAD 112
#define LOWER_UP (1 << 16)
#define FOREIGN_HOST 250

static struct in6_addr mapped(uint32_t ipv4)
{
	return (struct in6_addr){ .s6_addr32 = { 0, 0, htobe32(UINT16_MAX), htobe32(ipv4) } };
}

struct gid_list {
	struct ibv_gid_entry entries[GID_TABLE_SIZE];
	unsigned int count, port;
	bool infiniband;
};

/* On RoCE each address has two entries, v1 before v2. */
static void list_gid(struct gid_list *list, const void *gid, unsigned int interface)
{
	for (int version = 0; version < 2 - list->infiniband && list->count < GID_TABLE_SIZE;
	     version++) {
		struct ibv_gid_entry *entry = &list->entries[list->count++];

		memcpy(&entry->gid, gid, sizeof(entry->gid));
		entry->port_num = list->port;
		entry->gid_type =
			list->infiniband ? IBV_GID_TYPE_IB : IBV_GID_TYPE_ROCE_V1 + version;
		entry->ndev_ifindex = list->infiniband ? 0 : interface;
	}
}

static bool has(const struct ibv_gid_entry *entries, const struct ibv_gid_entry *wanted)
{
	for (const struct ibv_gid_entry *entry = entries; entry < entries + GID_TABLE_SIZE; entry++)
		if (entry->port_num && entry->gid_type == wanted->gid_type &&
		    entry->ndev_ifindex == wanted->ndev_ifindex &&
		    !memcmp(&entry->gid, &wanted->gid, sizeof(entry->gid)))
			return true;
	return false;
}

static void update_table(struct ibv_gid_entry *table, const struct gid_list *list)
{
	unsigned int place = 0;

	for (unsigned int i = 0; i < GID_TABLE_SIZE; i++)
		if (!has(list->entries, &table[i]))
			table[i] = (struct ibv_gid_entry){ 0 };
	for (unsigned int i = 0; i < list->count; i++) {
		if (has(table, &list->entries[i]))
			continue;
		while (table[place].port_num)
			place++;
		table[place] = list->entries[i];
		table[place].gid_index = place;
	}
}

static enum ibv_mtu mtu_of(const char *name)
{
	int control = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	struct ifreq request = { .ifr_mtu = ETH_DATA_LEN };
	enum ibv_mtu mtu = IBV_MTU_4096;

	memcpy(request.ifr_name, name, IF_NAMESIZE);
	ioctl(control, SIOCGIFMTU, &request);
	close(control);
	while (mtu > IBV_MTU_256 && (128 << mtu) + OVERHEAD > request.ifr_mtu)
		mtu--;
	return mtu;
}

/* Returns false unless @each is an address of the interface that a RoCE port lists. */
static bool address_of(const struct ifaddrs *each, const char *name, struct in6_addr *address)
{
	int family = each->ifa_addr ? each->ifa_addr->sa_family : AF_UNSPEC;

	if (strcmp(each->ifa_name, name) != 0 || (family != AF_INET && family != AF_INET6))
		return false;
	*address =
		family == AF_INET ?
			mapped(be32toh(((struct sockaddr_in *)each->ifa_addr)->sin_addr.s_addr)) :
			((struct sockaddr_in6 *)each->ifa_addr)->sin6_addr;
	return !IN6_IS_ADDR_LINKLOCAL(address);
}

void link_review(struct link_facts *facts, const struct nic_settings *settings, unsigned int device,
		 unsigned int port, const struct ifaddrs *addresses)
{
	const char *name = settings->interfaces[device][port - 1];
	struct gid_list list = { .port = port, .infiniband = settings->infiniband };
	struct in6_addr address;
	unsigned int flags = 0;
	union ibv_gid own;

	for (const struct ifaddrs *each = addresses; each; each = each->ifa_next) {
		if (!strcmp(each->ifa_name, name))
			flags = each->ifa_flags;
		/* A port keeps the identity that it was first given. */
		if (!facts->ipv4 && address_of(each, name, &address) &&
		    IN6_IS_ADDR_V4MAPPED(&address))
			facts->ipv4 = be32toh(address.s6_addr32[3]);
	}
	facts->index = if_nametoindex(name);
	facts->active = flags & LOWER_UP && (facts->ipv4 || !settings->infiniband);
	facts->mtu = mtu_of(name);
	facts->guid = MELLANOX_GUID | (facts->ipv4 ?: device * NIC_MAX_PORTS + port);
	facts->lid = settings->infiniband && facts->ipv4 ? facts->ipv4 + LID_OFFSET : 0;

	own.global.subnet_prefix = htobe64(LINK_LOCAL);
	own.global.interface_id = htobe64(facts->guid);
	list_gid(&list, &own, facts->index);
	if (!settings->infiniband && settings->quirks >> QUIRK_FOREIGN_GIDS & 1) {
		address = mapped((facts->ipv4 & ~UINT8_MAX) | FOREIGN_HOST);
		list_gid(&list, &address, facts->index + 1);
	}
	for (const struct ifaddrs *each = addresses; each; each = each->ifa_next)
		if (!settings->infiniband && flags & IFF_UP && address_of(each, name, &address))
			list_gid(&list, &address, facts->index);
	update_table(facts->gids, &list);
}

struct in6_addr link_locate(const struct link_facts *from, uint16_t lid, const uint8_t gid[16])
{
	struct in6_addr address;

	if (from->lid)
		return mapped((from->ipv4 & ~UINT16_MAX) | (uint16_t)(lid - LID_OFFSET));
	memcpy(&address, gid, sizeof(address));
	return IN6_IS_ADDR_LINKLOCAL(&address) ? mapped(be32toh(address.s6_addr32[3])) : address;
}

/* A subnet manager need not give two ports their partitions in one order. */
uint16_t link_pkey(const struct nic_settings *settings, unsigned int device, unsigned int index)
{
	static const uint16_t tables[2][PKEY_TABLE_SIZE] = {
		{ UINT16_MAX, FULL_MEMBER | 1, 2 },
		{ UINT16_MAX, 2, FULL_MEMBER | 1 },
	};

	return settings->infiniband || !index ? tables[device % 2][index] : 0;
}

const struct link_speed *link_speed(const struct nic_settings *settings)
{
	static const struct link_speed speeds[] = {
		{ 10, 1, "SDR" },   { 40, 4, "QDR" },	 { 100, 32, "EDR" },
		{ 200, 64, "HDR" }, { 400, 128, "NDR" }, { 800, 256, "XDR" },
	};
	const struct link_speed *speed = speeds;

	while (speed < speeds + ARRAY_SIZE(speeds) - 1 &&
	       speed->gigabits * 1000 < settings->megabits)
		speed++;
	return speed;
}
