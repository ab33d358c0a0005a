/* Letters, by a real courier: UD datagrams, and what rdma_cm says. */
#include "providers/tandem/cm/id.h"
#include "providers/tandem/courier.h"
#include "tests/fuzz/cm_client.h"
#include "tests/fuzz/wire.h"

#define DATAGRAM_HEADER_WORDS 6

static void post(struct station *from, enum letter_kind kind, const void *letter, size_t size)
{
	courier_offer(from, &scene.victim.station->card.address, choose_size(kind, LETTER_KINDS),
		      letter, size, NULL);
}

void tell_datagram(void)
{
	uint32_t letter[MAX_LETTER_SIZE / sizeof(uint32_t)] = {
		scene.victim.qps[choose(4) ? PAIR_UD : PAIR_RC]->qp_num,
		scene.peer.qps[PAIR_UD]->qp_num, QUEUE_KEY
	};

	if (choose(2))
		scene_post_receive(&scene.victim, PAIR_UD);
	damage(letter, DATAGRAM_HEADER_WORDS * sizeof(*letter));
	post(scene.peer.station, LETTER_DATAGRAM, letter, choose_size(80, sizeof(letter)));
}

void tell_cm_letter(void)
{
	struct cm_letter letter = { .kind = choose(CM_LETTER_KINDS),
				    .qp_type = choose(4) == 3 ? IBV_QPT_UD : IBV_QPT_RC,
				    .reason = REJECT_BY_CLIENT,
				    .from = 1,
				    .mtu = IBV_MTU_1024 };
	const struct sockaddr_in6 *listening = cm_client_address();
	const struct cm_id *id;

	if (choose(2)) {
		cm_client_step();
		return;
	}
	letter.to = cm_client_handle();
	id = table_find(&scene.engine->cm->by_handle, letter.to);
	if (id && id->theirs.from)
		letter.from = id->theirs.from;
	letter.destination.space =
		(uint8_t)(letter.qp_type == IBV_QPT_UD ? RDMA_PS_UDP : RDMA_PS_TCP);
	INVARIANT(!service_from_socket(&letter.destination, listening));
	letter.source = letter.destination;
	damage(&letter, sizeof(letter));
	/* What the victim connects to is its own listener, so those letters are its own. */
	post(choose(2) ? scene.victim.station : scene.peer.station, LETTER_CM, &letter,
	     choose_size(sizeof(letter), sizeof(letter)));
}
