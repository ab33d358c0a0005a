/*
 * Letters between two stations: UD datagrams, and the messages of rdma_cm. Each peer that has any
 * gets a courier, a connection of Tandem's own that moves between paths like a client's. So letters
 * arrive once and in order through any fault that a queue pair survives. Everything here needs the
 * engine's lock, and the station's door must be open.
 */
#pragma once

#include "providers/tandem/remote.h"

/* Like InfiniBand's own management queue pair, it has a number that no client's can have. */
#define COURIER_NUMBER 1
#define MAX_LETTER_SIZE (4 * KIB + 64)

/* On the wire. A letter of an unknown kind is dropped. */
enum letter_kind {
	LETTER_DATAGRAM,
	LETTER_CM,
	LETTER_KINDS,
};

/* Each is called from the loop, and may send. */
struct addressee {
	void (*receive)(struct station *station, const struct card *from, const void *letter,
			size_t size);
	/*
	 * Letters to or from @peer may have been lost: nobody is there, or it is dead, or has
	 * been out of reach for the grace period. It may be NULL.
	 */
	void (*lost)(struct station *station, const struct card *peer);
	/* Its letters are for an address, so one that a process has left goes to its successor. */
	bool forwarded;
};

/*
 * Copies @letter, and sends it to the station of that @incarnation, which may be this one, if it is
 * known to live. Returns 0 or an errno.
 */
int courier_send(struct station *station, uint64_t incarnation, enum letter_kind kind,
		 const void *letter, size_t size);
/*
 * The same to whoever is at @to, met or not. With @retry there is a bound on what may wait. Beyond
 * it, returns EAGAIN and runs @retry later; or, once the peer has taken nothing for seconds,
 * ENOBUFS.
 */
int courier_offer(struct station *station, const struct address *to, enum letter_kind kind,
		  const void *letter, size_t size, struct task *retry);

/* The rest is for the remote that a courier belongs to, if it has one. */

struct connection *courier_connection(const struct remote *remote);
/* The peer's courier has sent @step, and may need one here to talk to. */
void courier_summon(struct remote *remote, const struct message *step);
/* Follows every tick of the peer. */
void courier_tend(struct remote *remote, uint64_t now);
/* @from was never met, and @to has turned out to be at its address. */
void courier_hand_over(struct remote *from, struct remote *to);
/* A rail that it needs cannot register @region, which is a courier's. */
void courier_refused(struct region *region);
/* Tells nobody. */
void courier_destroy(struct remote *remote);
