/* First contact: the challenge, greetings and their replies, and beacons. */
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "providers/rails/local/local.h"
#include "tests/fuzz/wire.h"

/* The last of the stage's ports, which the process has not taken. */
#define SPARE_PORT 18603
#define MOST_ROUNDS 4

static int dial(int type, const void *address, socklen_t size)
{
	int fd = socket(((const struct sockaddr *)address)->sa_family, type | SOCK_CLOEXEC, 0);

	INVARIANT(fd >= 0 && !connect(fd, address, size) && !fcntl(fd, F_SETFL, O_NONBLOCK));
	return fd;
}

static int dial_door(void)
{
	return dial(SOCK_STREAM, &LOOPBACK(scene.engine->door.port), sizeof(struct sockaddr_in));
}

/* By a reset, which leaves no port waiting. */
static void hang_up(int fd)
{
	setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){ .l_onoff = 1 },
		   sizeof(struct linger));
	close(fd);
}

static void send_in_two(int fd, const void *bytes, size_t size)
{
	size_t first = choose_size(size, size);

	send(fd, bytes, first, MSG_NOSIGNAL);
	scene_settle();
	send(fd, (const char *)bytes + first, size - first, MSG_NOSIGNAL);
	scene_settle();
}

static bool pass(struct challenge *challenge, int fd)
{
	int error = EAGAIN;

	for (int round = 0; round < MOST_ROUNDS && error == EAGAIN; round++) {
		scene_settle();
		error = challenge_advance(challenge, fd);
	}
	return !error;
}

/* From the peer, or from a third station with the same key, which the victim has not met. */
static struct greeting make_greeting(void)
{
	const struct remote *remote = scene_remote(&scene.victim);
	const struct card *own = &scene.victim.station->card;
	struct greeting greeting = {
		.purpose = choose(PURPOSE_PROOF + 1),
		.lane = choose(2),
		.to_incarnation = choose(2) ? 0 : own->incarnation,
		.to = own->address,
		.from = scene.peer.station->card,
	};

	if (choose(2))
		greeting.to =
			(struct address){ .lid = own->address.lid,
					  .port = own->address.port,
					  .qp_number = scene.victim.qps[choose(PAIRS)]->qp_num };
	if (remote && remote->peer.path_count) {
		greeting.path = path_name(&remote->peer, 0);
		greeting.generation = remote->paths[0].generation + choose(2);
	}
	greeting.from.edition += choose(2);
	if (choose(2)) {
		greeting.from.incarnation = incarnation_of(&own->public_key, 2 + choose(4));
		greeting.from.address.port = choose(2) ? SPARE_PORT : greeting.from.address.port;
		greeting.from.host += choose(2);
	}
	return greeting;
}

/* Whatever it says, one who cannot answer the challenge is told no more than a hello and "no". */
void tell_hello(void)
{
	struct {
		struct hello hello;
		struct key proof;
		struct greeting greeting;
	} said = { .greeting = make_greeting() }, heard = { 0 };
	struct challenge challenge;
	int fd = dial_door(), ends[2];

	INVARIANT(!socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends));
	INVARIANT(!challenge_begin(&challenge, ends[0]));
	close(ends[0]);
	close(ends[1]);
	said.hello = challenge.ours;
	damage(&said, sizeof(said.hello) + sizeof(said.proof));
	send_in_two(fd, &said, choose_size(sizeof(said), sizeof(said)));
	INVARIANT(recv(fd, &heard, sizeof(heard), 0) <=
		  (ssize_t)(sizeof(heard.hello) + sizeof(heard.proof)));
	INVARIANT(!memcmp(&heard.proof, &(struct key){ 0 }, sizeof(heard.proof)));
	hang_up(fd);
}

static void send_greeting(int fd, struct greeting greeting)
{
	damage(&greeting, sizeof(greeting));
	send_in_two(fd, &greeting, choose_size(sizeof(greeting), sizeof(greeting)));
}

void tell_greeting(void)
{
	struct challenge challenge;
	int fd = dial_door();

	INVARIANT(!challenge_begin(&challenge, fd) && pass(&challenge, fd));
	send_greeting(fd, make_greeting());
	hang_up(fd);
}

void tell_local_greeting(void)
{
	const struct card *card = &scene.victim.station->card;
	int memory = memfd_create("fuzz", MFD_CLOEXEC | MFD_ALLOW_SEALING), fd;
	struct greeting greeting = make_greeting();
	struct challenge challenge;
	struct sockaddr_un address;
	socklen_t size = local_socket_address(&card->rails[card->rail_count - 1], &address);

	fd = dial(SOCK_SEQPACKET, &address, size);
	INVARIANT(!challenge_begin(&challenge, fd) && pass(&challenge, fd));
	INVARIANT(!ftruncate(memory, choose_size(sizeof(struct shared), 8 * KIB)));
	if (choose(8) != 7)
		fcntl(memory, F_ADD_SEALS, F_SEAL_SHRINK);
	damage(&greeting, sizeof(greeting));
	packet_send(fd, &greeting, choose_size(sizeof(greeting), sizeof(greeting)),
		    choose(8) != 7 ? memory : -1);
	scene_settle();
	close(memory);
	close(fd);
}

/* The victim calls, and is answered. */
void tell_reply(void)
{
	int listener = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0), fd;
	struct address address = scene.peer.station->card.address;
	struct challenge challenge = { 0 };
	struct greeting reply = make_greeting();
	struct remote *remote;

	socket_set(listener, SOL_SOCKET, SO_REUSEADDR, 1);
	INVARIANT(!bind(listener, &LOOPBACK(SPARE_PORT), sizeof(struct sockaddr_in)) &&
		  !listen(listener, MOST_ROUNDS));
	reply.from.address.port = address.port = SPARE_PORT;
	remote = remote_at(scene.victim.station, &address);
	INVARIANT(remote);
	remote->peer.calling = true;
	remote_call(&remote->peer);
	scene_settle();
	fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
	close(listener);
	if (fd < 0)
		return;
	if (pass(&challenge, fd))
		send_greeting(fd, reply);
	hang_up(fd);
}

void tell_beacon(void)
{
	struct station *station = scene.victim.station;
	struct {
		struct beacon_datagram datagram;
		uint8_t excess[8];
	} sign = { .datagram = { BEACON_MAGIC,
				 { scene.peer.station->card.address, station->card.address } } };
	struct sockaddr_in everybody = LOOPBACK(scene.engine->door.port);
	int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);

	herald_announce(station, scene.engine->host.doors[0]);
	everybody.sin_addr.s_addr = INADDR_BROADCAST;
	socket_set(fd, SOL_SOCKET, SO_BROADCAST, 1);
	damage(&sign, sizeof(sign));
	INVARIANT(!bind(fd, &LOOPBACK(0), sizeof(everybody)));
	INVARIANT(sendto(fd, &sign, choose_size(sizeof(sign.datagram), sizeof(sign)), 0, &everybody,
			 sizeof(everybody)) >= 0);
	close(fd);
}
