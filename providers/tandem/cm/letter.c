#include "providers/tandem/cm/letter.h"

#include <infiniband/verbs.h>
#include <string.h>

static bool terms_are_valid(const struct cm_letter *letter)
{
	return letter->qp_number < 1 << 24 && letter->psn < 1 << 24 && letter->retry_count <= 7 &&
	       letter->rnr_retry_count <= 7 && letter->mtu >= IBV_MTU_256 &&
	       letter->mtu <= IBV_MTU_4096;
}

bool cm_letter_parse(struct cm_letter *letter, const void *bytes, size_t size)
{
	if (size != sizeof(*letter))
		return false;
	memcpy(letter, bytes, size);
	if (letter->qp_type != IBV_QPT_RC && letter->qp_type != IBV_QPT_UC &&
	    letter->qp_type != IBV_QPT_UD)
		return false;

	switch (letter->kind) {
	case CM_REQUEST:
		return letter->from && terms_are_valid(letter) &&
		       service_is_specific(&letter->source) &&
		       service_is_specific(&letter->destination);
	case CM_REPLY:
		return letter->from && letter->to && terms_are_valid(letter);
	case CM_REJECT:
		return letter->reason && (letter->from || letter->to);
	case CM_READY:
	case CM_DISCONNECT:
		return letter->from && letter->to;
	default:
		return false;
	}
}

size_t cm_letter_room(const struct cm_letter *letter)
{
	static const uint8_t room[CM_LETTER_KINDS][2] = {
		[CM_REQUEST] = { 56, 180 },
		[CM_REPLY] = { MAX_PRIVATE_DATA, 136 },
		[CM_REJECT] = { 148, 136 },
	};

	return room[letter->kind][letter->qp_type == IBV_QPT_UD];
}
