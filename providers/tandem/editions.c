/*
 * Keeping up with cards that change. A station's card gets a new edition when a rail or a door is
 * added or moves. Peers learn it from any greeting, or in pieces over the paths that are open. Each
 * end then pairs the rails again by itself: see failover/order.c.
 */
#include <stdlib.h>
#include <string.h>

#include "common/clock.h"
#include "providers/tandem/card_pieces.h"
#include "providers/tandem/connection.h"
#include "providers/tandem/pairing.h"

#define TELLING_INTERVAL (100 * MILLISECOND)

_Static_assert(MAX_RAILS <= RAIL_NUMBERS, "a path is named by its rails");

static void renumber(struct remote *remote, const int *moved, int count)
{
	struct rail_path *before[MAX_PATHS];
	struct connection *connection;

	memcpy(before, remote->rail_paths, sizeof(before));
	memset(remote->rail_paths, 0, sizeof(remote->rail_paths));
	for (int i = 0; i < count; i++) {
		if (before[i]) {
			before[i]->index = moved[i];
			remote->rail_paths[moved[i]] = before[i];
		}
	}
	list_for_each(connection, &remote->peer.connections, node) {
		struct spare *spare = &qp_connection_of(connection)->spare;

		if (spare->generation && moved[spare->path] == NO_PATH)
			spare_drop(qp_connection_of(connection));
		else if (spare->generation)
			spare->path = moved[spare->path];
	}
}

/* If memory runs out, the paths stay as they are. */
static void pair_again(struct remote *remote, uint64_t now)
{
	struct peer *peer = &remote->peer;
	struct path wanted[MAX_PATHS], *paths;
	int count = remote_list_paths(remote->station, &remote->card, wanted);
	int before = peer->path_count, moved[MAX_PATHS];

	paths = reallocarray(remote->paths, MIN(before + count + 1, MAX_PATHS), sizeof(*paths));
	if (!paths)
		return;
	peer->paths = remote->paths = paths;
	peer_set_paths(peer, wanted, count, moved, now);
	renumber(remote, moved, before);
	drains_tell(remote, now); /* a rail may have been drained before it came */
}

/* A call under way goes to, or comes from, addresses whose silence no longer means anything. */
static void start_over(struct remote *remote)
{
	if (remote->peer.calling)
		remote_call(&remote->peer);
	remote_schedule(remote);
}

/* On a NIC, the path may have been opened to the new address already, which its hello carries. */
static void rail_moved(struct remote *remote, unsigned int rail, uint64_t now)
{
	for (int i = 0; i < remote->peer.path_count; i++) {
		if (remote->paths[i].remote_rail != rail)
			continue;
		if (remote->card.rails[rail].kind == RAIL_TCP)
			peer_path_failed(&remote->peer, i, CAUSE_REMOTE_ADDRESS_LOST, now);
		peer_retry_path(&remote->peer, i, now);
	}
}

void remote_take_card(struct remote *remote, const struct card *card)
{
	uint64_t now = clock_now();
	struct card before;

	if (!card_succeeds(card, &remote->card))
		return;
	before = remote->card;
	remote->card = *card;
	for (unsigned int i = 0; i < before.rail_count; i++)
		if (memcmp(before.rails[i].address, card->rails[i].address, RAIL_ADDRESS_SIZE) != 0)
			rail_moved(remote, i, now);
	pair_again(remote, now);
	start_over(remote);
}

void remotes_card_changed(struct station *station)
{
	struct remote *remote;

	list_for_each(remote, &station->remotes, node) {
		if (remote->peer.dead)
			continue;
		if (remote->card.incarnation == station->card.incarnation) {
			remote->card = station->card;
			remote->edition_seen = station->card.edition;
		}
		if (remote_is_met(remote))
			pair_again(remote, clock_now());
		remote->told_at = 0;
		start_over(remote);
	}
}

void remote_tell_card(struct remote *remote, uint64_t now)
{
	const struct card *card = &remote->station->card;

	if (remote->edition_seen >= card->edition || now - remote->told_at < TELLING_INTERVAL ||
	    peer_cut_off(&remote->peer, now))
		return;
	remote->told_at = now;
	for (unsigned int i = 0; i < card_piece_count(card); i++) {
		struct message piece = card_piece(card, i);

		remote_send_on_all(remote, &piece);
	}
}

void remote_hear_card(struct remote *remote, const struct message *message)
{
	bool answer = !message->path;

	if (message->kind == MESSAGE_CARD_SEEN) {
		if (message->serial == remote->station->card.edition)
			remote->edition_seen = message->serial;
		return;
	}
	if (message->serial > remote->card.edition) {
		remote->assembly = remote->assembly ?: calloc(1, sizeof(*remote->assembly));
		answer = remote->assembly && card_assemble(remote->assembly, message);
		if (answer) {
			remote_take_card(remote, &remote->assembly->card);
			free(remote->assembly);
			remote->assembly = NULL;
		}
	}
	if (answer)
		remote_send_on_all(remote, &(struct message){ .kind = MESSAGE_CARD_SEEN,
							      .serial = remote->card.edition });
}
