/* Carries out what failover/ decides, on whichever rail, and hands it the rails' events. */
#include "common/clock.h"
#include "providers/queues/requester.h"
#include "providers/tandem/qp.h"
#include "providers/tandem/remote.h"

static void path_opened(struct rail_path *path)
{
	struct remote *remote = path->owner;

	peer_path_opened(&remote->peer, path->index, clock_now());
	remote_schedule(remote);
}

static void path_failed(struct rail_path *path, enum cause cause)
{
	struct remote *remote = path->owner;

	peer_path_failed(&remote->peer, path->index, cause, clock_now());
	remote_schedule(remote);
}

static void path_received(struct rail_path *path, const struct message *message)
{
	struct remote *remote = path->owner;

	peer_receive(&remote->peer, path->index, message, clock_now());
	remote_schedule(remote);
}

static const struct path_events path_events = {
	.opened = path_opened,
	.failed = path_failed,
	.received = path_received,
};

/* If it fails at once, the attempt just runs out of time. */
static void open_path_as(struct remote *remote, int index, uint64_t generation, enum path_role role)
{
	const struct path *rails = &remote->paths[index];
	struct rail *rail = remote->engine->host.rails[rails->local_rail];
	struct greeting greeting;
	struct rail_path *path;

	remote_greeting(remote, PURPOSE_PATH, &greeting);
	greeting.path = index;
	greeting.generation = generation;
	path = rail->ops->open_path(rail, &(struct path_plan){
						  .role = role,
						  .same_host = remote_is_on_this_host(remote),
						  .remote = &remote->card.rails[rails->remote_rail],
						  .greeting = &greeting,
					  });
	remote->rail_paths[index] = path;
	if (!path)
		return;
	path->events = &path_events;
	path->owner = remote;
	path->index = index;
}

static void open_path(struct peer *peer, int index, uint64_t generation)
{
	struct remote *remote = remote_of(peer);
	bool itself = remote->card.incarnation == remote->engine->host.card.incarnation;

	open_path_as(remote, index, generation, itself ? PATH_LOOPS : PATH_DIALS);
}

bool remote_join_path(struct remote *remote, struct greeter *greeter, struct greeting *reply)
{
	uint64_t generation = greeter->greeting.generation;
	int index = greeter->greeting.path;
	struct rail_path *path;

	if (index >= remote->peer.path_count || remote->peer.leader)
		return false;
	if (peer_path_offered(&remote->peer, index, generation, clock_now()))
		open_path_as(remote, index, generation, PATH_WAITS);
	remote_schedule(remote);
	path = remote->rail_paths[index];
	return path && remote->paths[index].generation == generation &&
	       path->rail->ops->join_path(path, greeter, reply);
}

static void close_path(struct peer *peer, int index)
{
	struct rail_path *path = remote_of(peer)->rail_paths[index];

	remote_of(peer)->rail_paths[index] = NULL;
	if (path)
		path->rail->ops->close_path(path);
}

static enum motion watch_path(struct peer *peer, int index)
{
	struct rail_path *path = remote_of(peer)->rail_paths[index];

	return path ? path->rail->ops->watch_path(path) : MOTION_QUIET;
}

static void send_control(struct peer *peer, int index, const struct message *message)
{
	struct rail_path *path = remote_of(peer)->rail_paths[index];

	if (path)
		path->rail->ops->send_control(path, message);
}

static struct connection *find(struct peer *peer, uint32_t number)
{
	struct qp *qp = table_find(&remote_of(peer)->engine->qps, number);

	if (!qp || !qp->connection || qp->connection->connection.peer != peer)
		return NULL;
	return &qp->connection->connection;
}

static struct channel *open_channel(struct connection *connection, int index, struct blob *blob)
{
	struct rail_path *path = remote_of(connection->peer)->rail_paths[index];

	*blob = (struct blob){ 0 };
	return path->rail->ops->open_channel(path, &qp_connection_of(connection)->qp->endpoint,
					     blob);
}

static void start_channel(UNUSED struct connection *connection, struct channel *channel,
			  const struct blob *remote, struct position resume)
{
	channel->ops->start_channel(channel, remote, resume);
}

static void resume_channel(UNUSED struct connection *connection, struct channel *channel)
{
	channel->ops->resume_channel(channel);
}

static bool fence_channel(UNUSED struct connection *connection, struct channel *channel,
			  struct token *token)
{
	return channel->ops->fence_channel(channel, token);
}

static bool locate(UNUSED struct connection *connection, struct channel *channel,
		   const struct token *token, struct position *position)
{
	return channel->ops->locate(channel, token, position);
}

static void close_channel(UNUSED struct connection *connection, struct channel *channel)
{
	channel->ops->close_channel(channel);
}

static void complete(struct connection *connection)
{
	requester_complete(&qp_connection_of(connection)->qp->endpoint);
}

static void fail(struct connection *connection)
{
	qp_connection_failed(qp_connection_of(connection)->qp);
}

static void release(struct connection *connection)
{
	free(qp_connection_of(connection));
}

const struct actions remote_actions = {
	.open_path = open_path,
	.close_path = close_path,
	.watch_path = watch_path,
	.send = send_control,
	.call = remote_call,
	.report = remote_report,
	.find = find,
	.open_channel = open_channel,
	.start_channel = start_channel,
	.resume_channel = resume_channel,
	.fence_channel = fence_channel,
	.locate = locate,
	.close_channel = close_channel,
	.complete = complete,
	.fail = fail,
	.release = release,
};
