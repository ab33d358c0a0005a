/* One end of a shape's connection, and its calls. Any failure ends the program. */
#pragma once

#include "bench/nic/shapes.h"

struct side {
	const struct shape *shape;
	const struct part *part;
	struct side *peer;
	bool counted; /* callgrind collects during its calls */

	struct ibv_qp *qp;
	struct ibv_mr *mr;
	/* Every request takes its payload from the start of a source, to that of a target. */
	uint8_t *source, *target;
	unsigned int messages; /* so far; the first is all signaled */
	unsigned int receives_used;
	unsigned int sends_due, receives_due; /* completions */
};

void sides_connect(struct side *near, struct side *far, struct ibv_pd *pd,
		   const struct shape *shape);
void side_close(struct side *side);

/* Posts its part of one message. */
void side_post(struct side *side);
/* Polls as its client would, and replaces the receives used. Returns whether anything came. */
bool side_poll(struct side *side);

static inline bool side_waits(const struct side *side)
{
	return side->sends_due || side->receives_due;
}
