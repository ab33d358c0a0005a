#include "providers/tandem/claims.h"

#include <string.h>

#include "common/clock.h"
#include "common/say.h"
#include "providers/tandem/address.h"
#include "providers/tandem/courier.h"

/* Those who were looking for one of @names have found it, and the last owner of that is dead. */
static void believe(struct remote *remote, unsigned int names)
{
	struct station *station = remote->station;
	const struct address *address = &remote->card.address;
	char text[ADDRESS_TEXT_SIZE];
	struct remote *other;

	if (!remote->verified && !remote->peer.path_count)
		say("peer %s: none of its rails can be paired with one of this process",
		    address_text(&remote->card, text));
	remote->verified |= names;
	for_each_remote(other, roster_naming, station, address) {
		if (other == remote || other->card.incarnation == station->card.incarnation ||
		    !(names & address_name(&other->card.address)))
			continue;
		call_cancel(&other->call);
		peer_close(&other->peer, clock_now());
		if (!remote_is_met(other))
			courier_hand_over(other, remote);
	}
	for_each_remote(other, roster_naming, station, address)
		if (other->peer.dead)
			remote_hand_over(other, true);
}

/* Returns whether another process has @claimant's address. If so, it is asked whether it lives. */
static bool ask_rival(const struct remote *claimant)
{
	struct remote *other;

	for_each_remote(other, roster_naming, claimant->station, &claimant->card.address) {
		if (!other->verified || other->peer.dead)
			continue;
		if (!other->rivalled &&
		    other->card.incarnation != other->station->card.incarnation) {
			other->rivalled = true;
			if (!other->peer.calling)
				remote_call(&other->peer);
		}
		return true;
	}
	return false;
}

/* The address is called only once a client names it, which many never do. */
struct remote *claim_receive(struct station *station, const struct card *card)
{
	struct remote *remote = remote_with_card(station, card);

	if (remote && !remote->verified && !ask_rival(remote) && credentials_have_secret())
		believe(remote, NAME_GID | NAME_LID);
	return remote;
}

void claim_confirm(struct remote *sought, const struct card *card)
{
	struct remote *remote = remote_known(sought->station, card->incarnation);

	/* An address never changes, so the earlier card was false, and must not be believed now. */
	if (remote && remote->card.incarnation != sought->station->card.incarnation &&
	    memcmp(&remote->card.address, &card->address, sizeof(card->address)) != 0) {
		call_cancel(&remote->call);
		peer_close(&remote->peer, clock_now());
		remote_schedule(remote);
	}
	remote = remote_with_card(sought->station, card);
	if (remote)
		believe(remote, credentials_have_secret() ? NAME_GID | NAME_LID :
							    address_name(&sought->card.address));
}

bool claims_ask_for_proof(struct remote *sought)
{
	struct remote *other;
	bool claimed = false;

	for_each_remote(other, roster_at, sought->station, &sought->card.address) {
		if (!remote_is_met(other) || other->peer.dead)
			continue;
		remote_send_on_all(other, &(struct message){ .kind = MESSAGE_PROVE });
		claimed = true;
	}
	return claimed;
}

/* The request comes on every path, and again for as long as it is not met. */
void claim_prove(struct remote *doubter)
{
	if (!call_is_under_way(&doubter->call))
		remote_call_for(doubter, PURPOSE_PROOF);
}

static bool is_called_at(const struct remote *sought, struct in6_addr address)
{
	struct call_targets targets;

	remote_targets(sought, &targets);
	for (unsigned int i = 0; i < targets.count; i++)
		if (ip_equal(targets.targets[i].address, address))
			return true;
	return false;
}

/* It is the connection that a call would have made, opened from the other end. */
bool claim_take_proof(struct remote *claimant, const struct greeter *greeter)
{
	const struct address *address = &claimant->card.address;
	struct remote *sought;

	if (greeter_remote_port(greeter) != address->port)
		return false;
	for_each_remote(sought, roster_naming, claimant->station, address) {
		if (sought->out_of_reach && !sought->peer.dead &&
		    is_called_at(sought, greeter_remote_address(greeter))) {
			believe(claimant, address_name(&sought->card.address));
			return true;
		}
	}
	return false;
}
