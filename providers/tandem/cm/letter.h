/*
 * What two identifiers say to each other, by courier. A connection is REQUEST, REPLY, READY, and
 * later one DISCONNECT each way; until it is ready, either end may REJECT. In the datagram port
 * spaces the REPLY is the last word.
 */
#pragma once

#include "providers/tandem/cm/service.h"

#define MAX_PRIVATE_DATA 196

enum cm_letter_kind {
	CM_REQUEST,
	CM_REPLY,
	CM_READY,
	CM_REJECT,
	CM_DISCONNECT,
	CM_LETTER_KINDS
};

/* InfiniBand's numbers, which clients find in an event's status. */
enum reject_reason {
	REJECT_NO_RESOURCES = 3,
	REJECT_TIMEOUT = 4,
	REJECT_NO_LISTENER = 8,
	REJECT_BY_CLIENT = 28,
	REJECT_VENDOR_OPTION = 35,
};

/* A wire format. */
struct cm_letter {
	uint8_t kind;
	uint8_t qp_type;
	uint8_t reason;
	uint8_t reserved;
	uint32_t from, to;		    /* handles; @to is 0 until the other's is known */
	struct service source, destination; /* of a request */
	/* What the sender of a request or reply has, and asks for: */
	uint32_t qp_number, psn;
	uint8_t responder_resources, initiator_depth, retry_count, rnr_retry_count;
	uint8_t flow_control, srq, mtu, traffic_class;
	uint8_t private_data[MAX_PRIVATE_DATA];
};

_Static_assert(sizeof(struct cm_letter) == 240, "a wire format");

/* Returns whether @bytes are a well-formed letter. */
bool cm_letter_parse(struct cm_letter *letter, const void *bytes, size_t size);

/* How much private data it may carry. As on InfiniBand, that much always arrives. */
size_t cm_letter_room(const struct cm_letter *letter);
