/*
 * How the two selftests find each other. They keep one TCP connection for themselves, and make a
 * new one for each trial, as a trial that fails leaves its own in an unknown state.
 */
#pragma once

#include <netdb.h>

#include "common/base.h"
#include "tools/checker/failure.h"

struct meeting {
	int control;
	int listener; /* -1 on the side that calls */
	uint64_t token;
	struct sockaddr_storage peer;
	socklen_t peer_size;
	char peer_name[NI_MAXHOST];
};

/* Calls @host, or listens if it is NULL, for at most @limit. */
bool meeting_open(struct meeting *meeting, const char *host, uint16_t port, uint64_t limit,
		  struct failure *failure);

/* Both sides call it. Returns a new connection between them, or -1. */
int meeting_connect(const struct meeting *meeting, struct failure *failure);

void meeting_close(struct meeting *meeting);

static inline bool meeting_is_caller(const struct meeting *meeting)
{
	return meeting->listener < 0;
}
