#include "providers/tandem/resolve.h"

#include <string.h>

#include "common/clock.h"
#include "providers/tandem/address.h"
#include "providers/tandem/qp.h"

struct station *resolve_address(struct engine *engine, const struct address *wanted)
{
	const struct qp *qp = table_find(&engine->qps, wanted->qp_number);
	struct station *station;

	if (qp && address_matches(wanted, &qp->station->card.address))
		return qp->station;
	/* That queue pair may be gone, while others wait for the same call. */
	list_for_each(station, &engine->stations, node)
		if (station_is_open(station) && address_matches(wanted, &station->card.address))
			return station;
	return NULL;
}

struct station *resolve_greeting(struct engine *engine, const struct greeting *greeting)
{
	struct station *station;

	if (!greeting->to_incarnation)
		return resolve_address(engine, &greeting->to);
	list_for_each(station, &engine->stations, node)
		if (station_is_open(station) &&
		    station->card.incarnation == greeting->to_incarnation)
			return station;
	return NULL;
}

static bool may_be_waiting_for(const struct qp_connection *owner, const struct remote *sender)
{
	const struct connection *connection = &owner->connection;

	return connection->state == CONNECTION_ACTIVE && !connection->established &&
	       connection->peer != &sender->peer &&
	       address_matches(&owner->address, &sender->card.address);
}

/* A key is a process's, so whatever made this end trust one of its stations holds for all. */
static bool can_replace(const struct remote *sender, const struct remote *present)
{
	if (!remote_is_met(present))
		return sender->verified & address_name(&present->card.address);
	return !memcmp(&sender->card.public_key, &present->card.public_key, KEY_SIZE);
}

/* If the step has come to another station than the queue pair's, its answer puts the sender right.
 */
static struct remote *sender_as_seen_from(struct station *station, const struct remote *sender)
{
	struct remote *remote = remote_known(station, sender->card.incarnation);

	if (remote)
		return remote;
	remote = remote_with_card(station, &sender->card);
	if (remote)
		remote_call(&remote->peer); /* it opens no path to a station that it has not met */
	return remote;
}

bool resolve_step(struct remote *sender, const struct message *step)
{
	const struct qp *qp = table_find(&sender->station->engine->qps, step->to.number);
	struct remote *present, *right;
	struct connection *connection;

	if (!qp || !qp->connection || !may_be_waiting_for(qp->connection, sender))
		return true;
	connection = &qp->connection->connection;
	present = remote_of(connection->peer);
	if (step->from.number != connection->remote.number || !can_replace(sender, present))
		return sender->verified & address_name(&qp->connection->address);

	right = sender_as_seen_from(qp->station, sender);
	if (right && right != present) {
		connection_attach(connection, &right->peer, clock_now());
		remote_schedule(present);
		remote_schedule(right);
	}
	return right == sender;
}
