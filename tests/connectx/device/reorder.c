/*
 * Adaptive routing. Now and then a packet of a WRITE takes a detour. Those that overtake it are
 * placed at once, as each has its own address; but the PSN, acknowledgements and completions wait
 * for it. What never leaves the port is never reordered.
 */
#include <stdlib.h>
#include <string.h>

#include "tests/connectx/device/nic.h"

#define ONE_IN 16
#define DETOUR_TIME (200 * MICROSECOND)
#define MOST_PACKETS 256

struct detour {
	uint64_t ends_at;
	unsigned int count;
	_Alignas(struct packet) uint8_t late[sizeof(struct packet) + 4 * KIB];
	/* The headers of those that have overtaken it. */
	uint8_t early[MOST_PACKETS][sizeof(struct packet)];
	uint32_t sizes[1 + MOST_PACKETS];
};

void reorder_drop(struct qp *qp)
{
	free(qp->responder.detour);
	qp->responder.detour = NULL;
}

static void arrive(struct qp *qp)
{
	struct detour *detour = qp->responder.detour;

	qp->responder.detour = NULL;
	responder_hear(qp, (const struct packet *)detour->late, detour->sizes[0], false);
	for (unsigned int i = 0; i < detour->count && qp->state != IBV_QPS_ERR; i++)
		responder_hear(qp, (const struct packet *)detour->early[i], detour->sizes[1 + i],
			       true);
	free(detour);
}

void reorder_step(struct qp *qp)
{
	if (qp->responder.detour && is_due(qp->responder.detour->ends_at))
		arrive(qp);
}

static bool may_be_placed(const struct qp *qp, const struct packet *packet, uint32_t ahead)
{
	return packet->opcode == PACKET_WRITE && packet->psn == psn_add(qp->responder.psn, ahead) &&
	       !(packet->flags & (PACKET_IMMEDIATE | PACKET_LOOPBACK)) &&
	       responder_may_access(qp, packet, IBV_ACCESS_REMOTE_WRITE);
}

static bool begin(struct qp *qp, const struct packet *packet, uint32_t size)
{
	static unsigned int seed;
	struct detour *detour;

	if (qp->type != IBV_QPT_RC ||
	    !(has_quirk(QUIRK_REORDERING) || qp->ece & NIC_ECE_SELECTIVE_REPEAT) ||
	    !may_be_placed(qp, packet, 0) || rand_r(&seed) % ONE_IN)
		return false;
	detour = qp->responder.detour = malloc(sizeof(*detour));
	if (!detour)
		return false;
	detour->ends_at = nic.now + DETOUR_TIME;
	detour->count = 0;
	detour->sizes[0] = size;
	memcpy(detour->late, packet, sizeof(*packet) + size);
	return true;
}

bool reorder_take(struct qp *qp, const struct packet *packet, uint32_t size)
{
	struct detour *detour = qp->responder.detour;

	if (!detour)
		return begin(qp, packet, size);
	if (detour->count == MOST_PACKETS || !may_be_placed(qp, packet, 1 + detour->count)) {
		arrive(qp);
		return qp->state == IBV_QPS_ERR;
	}
	memory_write(qp->domain, (struct segment){ packet->address, size, packet->key },
		     packet->payload);
	memcpy(detour->early[detour->count++], packet, sizeof(*packet));
	detour->sizes[detour->count] = size;
	return true;
}
