/*
 * Spare channels. Making and connecting a NIC's queue pair takes milliseconds, so each connection
 * has one ready on its best backup. The two ends offer each other theirs, independently of the
 * change of path: a spare that is missing or mismatched when the fault comes only costs that time.
 */
#include "providers/tandem/connection.h"

#define SWEEP_INTERVAL (20 * MILLISECOND)
#define OFFER_INTERVAL (250 * MILLISECOND)

void spare_drop(struct qp_connection *connection)
{
	struct channel *channel = connection->spare.channel;

	connection->spare = (struct spare){ 0 };
	if (channel)
		channel->ops->close_channel(channel);
}

static bool spare_is_on(const struct qp_connection *connection, int path)
{
	const struct spare *spare = &connection->spare;
	const struct peer *peer = connection->connection.peer;

	return spare->generation && spare->path == path && peer->paths[path].state == PATH_UP &&
	       peer->paths[path].generation == spare->generation;
}

struct channel *spare_take(struct qp_connection *connection, int path)
{
	struct channel *channel = spare_is_on(connection, path) ? connection->spare.channel : NULL;

	if (channel)
		connection->spare = (struct spare){ 0 };
	return channel;
}

static void offer(struct qp_connection *connection)
{
	const struct spare *spare = &connection->spare;
	struct peer *peer = connection->connection.peer;
	struct message message = {
		.kind = MESSAGE_SPARE,
		.repeated = !spare->matched,
		.path = path_name(peer, spare->path),
		.serial = spare->generation,
		.from = connection->connection.local,
		.to = connection->connection.remote,
	};

	if (spare->channel->ops->name_channel(spare->channel, &message.blob))
		peer->actions->send(peer, spare->path, &message);
}

static void connect_spare(struct spare *spare)
{
	if (spare->matched)
		spare->channel->ops->connect_channel(spare->channel, &spare->remote);
}

void spare_advance(struct qp_connection *connection)
{
	if (connection->spare.offer_due)
		offer(connection);
	connection->spare.offer_due = false;
	connect_spare(&connection->spare);
}

/* The best path that is up besides the active one; and an independent one, if there is one. */
static int backup_of(const struct peer *peer, int active)
{
	int backup = NO_PATH;

	for (int i = 0; i < peer->path_count; i++) {
		if (i == active || peer->paths[i].state != PATH_UP)
			continue;
		if (paths_independent(&peer->paths[i], &peer->paths[active]) &&
		    !path_drained(peer, i))
			return i;
		if (backup == NO_PATH)
			backup = i;
	}
	return backup;
}

static void keep_spare(struct remote *remote, struct qp_connection *connection, bool offer_again)
{
	struct spare *spare = &connection->spare;
	int backup = backup_of(&remote->peer, connection->connection.path);

	if (backup != NO_PATH && spare_is_on(connection, backup)) {
		if (spare->channel && !spare->matched && offer_again)
			offer(connection);
		return;
	}
	spare_drop(connection);
	if (backup == NO_PATH || !remote->rail_paths[backup]->rail->ops->connects_slowly)
		return;
	*spare = (struct spare){
		.channel = remote_open_channel(connection, backup),
		.path = backup,
		.generation = remote->paths[backup].generation,
		.offer_due = true,
	};
}

void spares_tend(struct remote *remote, uint64_t now)
{
	bool offer_again = now - remote->offered_at >= OFFER_INTERVAL;
	struct connection *connection;

	if (!station_home(remote->station)->ops->connects_slowly ||
	    now - remote->swept_at < SWEEP_INTERVAL || remote->peer.moving_count)
		return;
	remote->swept_at = now;
	if (offer_again)
		remote->offered_at = now;
	list_for_each(connection, &remote->peer.connections, node)
		if (connection->running)
			keep_spare(remote, qp_connection_of(connection), offer_again);
}

void spare_offered(struct remote *remote, const struct message *message)
{
	struct connection *connection = connection_named_by(remote, message);
	struct spare *spare;

	if (!connection || !connection->running)
		return;
	keep_spare(remote, qp_connection_of(connection), false);
	spare = &qp_connection_of(connection)->spare;
	if (!spare->channel || path_name(&remote->peer, spare->path) != message->path ||
	    spare->generation != message->serial)
		return;

	spare->remote = message->blob;
	spare->matched = true;
	if (message->repeated)
		offer(qp_connection_of(connection));
	connect_spare(spare);
}
