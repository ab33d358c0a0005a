/* Choosing a port's GID by rule: its index can move after a flap, and tables have holes. */
#include <string.h>

#include "providers/rails/verbs/nic.h"

static bool is_in_network(const union ibv_gid *gid, const struct gid_rule *rule)
{
	unsigned int bytes = rule->prefix_length / 8, bits = rule->prefix_length % 8;

	return !memcmp(gid->raw, rule->network, bytes) &&
	       (!bits || !((gid->raw[bytes] ^ rule->network[bytes]) >> (8 - bits)));
}

/* 0 if it will not do. RoCE v2 comes first, since it is routable; then IPv4, then global IPv6. */
static int merit_of(const struct ibv_gid_entry *entry, const struct gid_rule *rule)
{
	struct in6_addr address;

	/* A site's choice is about its RoCE ports, and an InfiniBand port has one GID to offer. */
	if (entry->gid_type == IBV_GID_TYPE_IB)
		return !entry->gid_index;
	if ((rule->kind == GID_AT_INDEX && entry->gid_index != rule->index) ||
	    (rule->kind == GID_IN_NETWORK && !is_in_network(&entry->gid, rule)))
		return 0;
	memcpy(&address, &entry->gid, sizeof(address));
	return (entry->gid_type == IBV_GID_TYPE_ROCE_V2 ? 4 : 1) +
	       (IN6_IS_ADDR_V4MAPPED(&address) ? 2 : !IN6_IS_ADDR_LINKLOCAL(&address));
}

bool gid_choose(const struct ibv_gid_entry *entries, size_t count, unsigned int port,
		const struct gid_rule *rule, struct ibv_gid_entry *chosen)
{
	int best = 0;

	for (const struct ibv_gid_entry *entry = entries; entry < entries + count; entry++) {
		/* A queue pair has one byte for the index. */
		if (entry->port_num != port || entry->gid_index > UINT8_MAX ||
		    merit_of(entry, rule) <= best)
			continue;
		best = merit_of(entry, rule);
		*chosen = *entry;
	}
	return best;
}

bool gid_find(struct ibv_context *context, const struct rdma_port *port,
	      const struct gid_rule *rule, struct ibv_gid_entry *chosen)
{
	/* The kernel takes at most 64 KiB at once. */
	const size_t room = UINT16_MAX / sizeof(struct ibv_gid_entry);
	struct ibv_gid_entry *entries = calloc(room, sizeof(*entries));
	ssize_t count = entries ? ibv_query_gid_table(context, entries, room, 0) : -1;
	bool found = count > 0 && gid_choose(entries, count, port->number, rule, chosen);

	free(entries);
	return found;
}
