/* Control messages, on a real path and into failover/; and the cards that they carry in pieces. */
#include <string.h>

#include "providers/tandem/card_pieces.h"
#include "providers/tandem/courier.h"
#include "tests/fuzz/wire.h"

static void send_control(const struct message *message)
{
	struct rail_path *path = scene_path(&scene.peer, 0);

	if (path)
		path->rail->ops->send_control(path, message);
}

/* As the other end of @connection would have it. */
static void describe(struct message *message, const struct connection *connection)
{
	message->from = connection->remote;
	message->to = connection->local;
	message->serial = connection->epoch + (choose(3) << 8);
	message->stage = choose(STAGE_READY + 1);
	message->token.epoch = connection->issuer_epoch;
	memcpy(message->token.bytes, &connection->log->executed, sizeof(struct position));
	message->resume = connection->remote_resume;
	message->blob = connection->remote_blob;
}

struct message make_message(void)
{
	struct message message = { .kind = choose(MESSAGE_PROVE + 1) };
	const struct qp_connection *owner = qp_of(scene.victim.qps[choose(PAIRS)])->connection;
	const struct remote *remote = scene_remote(&scene.victim);
	int index;

	if (!remote || !remote->peer.path_count)
		return message;
	index = choose(remote->peer.path_count);
	message.path = path_name(&remote->peer, index);
	message.serial = remote->paths[index].generation;
	if (message.kind <= MESSAGE_PROBE_ANSWER) {
		message.serial = remote->peer.round;
		message.probe.serial = choose(8);
		message.probe.degraded[0].cause = choose(2) ? CAUSE_LOSSY : CAUSE_NONE;
	} else if (message.kind != MESSAGE_PATH_DOWN && owner) {
		describe(&message, &owner->connection);
	} else if (message.kind != MESSAGE_PATH_DOWN) {
		message.from = (struct end){ .life = choose(4), .number = COURIER_NUMBER };
		message.to.number = COURIER_NUMBER;
	}
	damage(&message, sizeof(message));
	return message;
}

void tell_message(void)
{
	struct message message = make_message();

	send_control(&message);
}

void tell_card(void)
{
	const struct remote *remote = scene_remote(&scene.victim);
	struct card card = remote ? remote->card : scene.peer.station->card;
	unsigned int added = choose(MAX_RAILS), spoilt = choose(64);

	card.edition++;
	for (; added && card.rail_count < MAX_RAILS; added--) {
		card.places[card.rail_count] = card.rail_count;
		card.rails[card.rail_count] = card.rails[added % 2];
		card.rails[card.rail_count++].name[0] += added;
	}
	card.rails[0].name[0] += choose(2);
	damage(&card, sizeof(card));
	for (unsigned int i = 0; i < card_piece_count(&card); i++) {
		struct message piece = card_piece(&card, i);

		if (i == spoilt)
			damage(&piece, sizeof(piece));
		send_control(&piece);
	}
	scene_settle();
	remote = scene_remote(&scene.victim);
	if (remote)
		INVARIANT(remote->card.rail_count <= MAX_RAILS &&
			  remote->card.door_count <= MAX_RAILS &&
			  remote->peer.path_count <= MAX_PATHS &&
			  !memcmp(&remote->card.public_key, credentials_public_key(), KEY_SIZE));
}
