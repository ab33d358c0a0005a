/* Letters from the couriers: whom each is for, and a new identifier for each request. */
#include <string.h>

#include "providers/tandem/cm/cm.h"
#include "providers/tandem/cm/id.h"

/* Returns 0, or why not. There is no backlog to exceed: the kernel too has callers wait. */
static enum reject_reason take_request(struct station *station, const struct card *from,
				       const struct cm_letter *request)
{
	struct cm *cm = station->engine->cm;
	struct cm_id *listener = cm ? listener_for(cm, &request->destination) : NULL, *id;
	const struct home *home = listener ? listener_home(listener, &request->destination) : NULL;
	struct rdma_ucm_event_resp event = { .event = CM_EVENT_CONNECT_REQUEST };

	if (!home || strcmp(home->device, station->device) != 0 ||
	    listener->qp_type != request->qp_type)
		return REJECT_NO_LISTENER;
	id = id_create(listener->channel, listener->space, listener->qp_type);
	if (!id)
		return REJECT_NO_RESOURCES;
	id->local = request->destination;
	id->remote = request->source;
	id->ipv6 = request->destination.families == OVER_IPV6;
	id->home = home;
	id->station = station;
	id->traffic_class = request->traffic_class;
	id->ack_timeout = listener->ack_timeout;
	id->theirs = *request;
	id->peer = from->address;
	id->peer_incarnation = from->incarnation;

	id_describe_letter(id, request, &event);
	if (!id_raise_event(listener, &event, id)) {
		id_destroy(id);
		return REJECT_NO_RESOURCES;
	}
	id->state = CM_ASKED;
	return 0;
}

static bool talks_to(const struct cm_id *id, const struct station *station, const struct card *card)
{
	return id->state >= CM_REQUESTING && id->state != CM_ENDED && id->station == station &&
	       id->peer_incarnation == card->incarnation;
}

/* A caller that gives up has not yet learnt the handle of the other end. */
static struct cm_id *addressee_of(const struct station *station, const struct card *from,
				  const struct cm_letter *letter)
{
	struct cm *cm = station->engine->cm;
	struct cm_id *id;

	if (!cm)
		return NULL;
	if (letter->to) {
		id = table_find(&cm->by_handle, letter->to);
		return id && talks_to(id, station, from) && id->qp_type == letter->qp_type &&
				       (!id->theirs.from || id->theirs.from == letter->from) ?
			       id :
			       NULL;
	}
	list_for_each(id, &cm->ids, node)
		if (talks_to(id, station, from) && id->theirs.from == letter->from)
			return id;
	return NULL;
}

static void receive(struct station *station, const struct card *from, const void *bytes,
		    size_t size)
{
	struct cm_letter letter, refusal = { .kind = CM_REJECT };
	struct cm_id *id;

	if (!cm_letter_parse(&letter, bytes, size))
		return;
	if (letter.kind == CM_REQUEST) {
		refusal.reason = take_request(station, from, &letter);
		refusal.qp_type = letter.qp_type;
		refusal.to = letter.from;
		if (refusal.reason)
			courier_send(station, from->incarnation, LETTER_CM, &refusal,
				     sizeof(refusal));
		return;
	}
	id = addressee_of(station, from, &letter);
	if (id)
		id_take_letter(id, &letter);
}

static void lost(struct station *station, const struct card *card)
{
	struct cm *cm = station->engine->cm;
	struct cm_id *id;

	if (!cm)
		return;
	list_for_each(id, &cm->ids, node)
		if (talks_to(id, station, card))
			id_lose_peer(id);
}

const struct addressee cm_addressee = { .receive = receive, .lost = lost };
