/*
 * Finds a connection that is leaving, when its queue pair is gone and its number may be another's.
 * Thousands can leave at once, and leaving must not fail for lack of memory. So they form a digital
 * search tree: every node is a connection, and each bit of a hash chooses the next branch.
 */
#include "failover/internal.h"

static uint64_t hash_of(const struct end *end)
{
	return (end->life * UINT64_C(0xd6e8feb86659fd93) + end->number) *
	       UINT64_C(0x9e3779b97f4a7c15);
}

/* The link to the connection at @end, or the empty one where it would go. */
static struct connection **link_to(struct peer *peer, const struct end *end)
{
	struct connection **link = &peer->leaving_root;

	for (uint64_t bits = hash_of(end); *link; bits <<= 1) {
		if ((*link)->local.number == end->number && (*link)->local.life == end->life)
			break;
		link = &(*link)->branches[bits >> 63];
	}
	return link;
}

void leaving_add(struct connection *connection)
{
	connection->branches[0] = connection->branches[1] = NULL;
	*link_to(connection->peer, &connection->local) = connection;
}

struct connection *leaving_find(struct peer *peer, const struct end *local)
{
	return *link_to(peer, local);
}

void leaving_remove(struct connection *connection)
{
	struct connection **link = link_to(connection->peer, &connection->local), **last = link;
	struct connection *leaf = connection;

	/* Any leaf below it can take its place, as their hashes begin alike. */
	while (leaf->branches[0] || leaf->branches[1]) {
		last = &leaf->branches[!leaf->branches[0]];
		leaf = *last;
	}
	*last = NULL;
	if (leaf == connection)
		return;
	leaf->branches[0] = connection->branches[0];
	leaf->branches[1] = connection->branches[1];
	*link = leaf;
}
