#include "tools/selftest/meeting.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/random.h"
#include "common/say.h"
#include "tools/checker/endpoint.h"

#define GREETING UINT64_C(0x73656c6674657374) /* "selftest" */
#define VERSION 2
#define CALL_INTERVAL (100 * MILLISECOND)
#define ANSWER_LIMIT (5 * SECOND)
/* The longest that one side is behind the other, once they have met. */
#define SILENCE_LIMIT (120 * SECOND)

static uint64_t time_until(uint64_t deadline)
{
	uint64_t now = clock_now();

	return deadline - MIN(now, deadline);
}

/* For connecting, sending and receiving alike. */
static void limit_waits(int socket, uint64_t limit)
{
	struct timespec exact = clock_timespec(MAX(limit, CALL_INTERVAL));
	struct timeval time = { exact.tv_sec, exact.tv_nsec / MICROSECOND };

	setsockopt(socket, SOL_SOCKET, SO_SNDTIMEO, &time, sizeof(time));
	setsockopt(socket, SOL_SOCKET, SO_RCVTIMEO, &time, sizeof(time));
}

/* Returns NULL if the other end is a selftest that shows the same @token, or else what it is. */
static const char *greet(int socket, uint64_t token, uint64_t limit)
{
	uint64_t words[] = { GREETING, VERSION, token };
	struct failure failure = { 0 };
	int on = 1;

	setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
	limit_waits(socket, limit);
	if (!exchange_words(socket, words, sizeof(words), &failure) || words[0] != GREETING)
		return "does not answer as `tandem selftest` does";
	if (words[1] != VERSION)
		return "runs another version of `tandem selftest`";
	if (words[2] != token)
		return "belongs to another selftest";
	limit_waits(socket, SILENCE_LIMIT);
	return NULL;
}

static void name_peer(struct meeting *meeting)
{
	static const char mapped[] = "::ffff:";
	char name[NI_MAXHOST] = "";

	getnameinfo((struct sockaddr *)&meeting->peer, meeting->peer_size, name, sizeof(name), NULL,
		    0, NI_NUMERICHOST);
	snprintf(meeting->peer_name, sizeof(meeting->peer_name), "%s",
		 strncmp(name, mapped, strlen(mapped)) ? name : name + strlen(mapped));
}

static int dial(const struct meeting *meeting, uint64_t limit)
{
	int peer = socket(meeting->peer.ss_family, SOCK_STREAM | SOCK_CLOEXEC, 0), error;

	if (peer < 0)
		return -1;
	limit_waits(peer, limit);
	if (!connect(peer, (const struct sockaddr *)&meeting->peer, meeting->peer_size))
		return peer;
	error = errno == EINPROGRESS ? ETIMEDOUT : errno;
	close(peer);
	errno = error;
	return -1;
}

/* Again and again, so that it does not matter which side starts first. */
static bool call(struct meeting *meeting, const char *host, uint16_t port, uint64_t limit,
		 struct failure *failure)
{
	const struct addrinfo wanted = { .ai_socktype = SOCK_STREAM };
	const struct timespec pause = clock_timespec(CALL_INTERVAL);
	uint64_t deadline = clock_now() + limit;
	struct addrinfo *all;
	const char *stranger;
	char service[8];
	int error;

	snprintf(service, sizeof(service), "%u", port);
	error = getaddrinfo(host, service, &wanted, &all);
	if (error)
		return fail(failure, "cannot find the host \"%.100s\": %s", host,
			    gai_strerror(error));
	for (const struct addrinfo *each = all;; each = each->ai_next ?: all) {
		memcpy(&meeting->peer, each->ai_addr, each->ai_addrlen);
		meeting->peer_size = each->ai_addrlen;
		meeting->control = dial(meeting, MIN(time_until(deadline), ANSWER_LIMIT));
		error = errno;
		if (meeting->control >= 0 || !time_until(deadline))
			break;
		nanosleep(&pause, NULL);
	}
	freeaddrinfo(all);
	name_peer(meeting);
	if (meeting->control < 0)
		return fail(failure, "no selftest answered at %s port %u within %g s: %s",
			    meeting->peer_name, port, (double)limit / SECOND, strerror(error));
	stranger = greet(meeting->control, 0, time_until(deadline));
	return !stranger || fail(failure, "%s port %u %s", meeting->peer_name, port, stranger);
}

static bool listen_on(struct meeting *meeting, uint16_t port)
{
	const struct sockaddr_in6 both = { .sin6_family = AF_INET6, .sin6_port = htons(port) };
	const struct sockaddr_in ipv4 = { .sin_family = AF_INET, .sin_port = htons(port) };
	const int type = SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, on = 1, off = 0;
	const void *address = &both;
	socklen_t size = sizeof(both);

	meeting->listener = socket(AF_INET6, type, 0);
	if (meeting->listener >= 0) {
		setsockopt(meeting->listener, IPPROTO_IPV6, IPV6_V6ONLY, &off, sizeof(off));
	} else {
		meeting->listener = socket(AF_INET, type, 0);
		address = &ipv4;
		size = sizeof(ipv4);
	}
	return meeting->listener >= 0 &&
	       !setsockopt(meeting->listener, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) &&
	       !bind(meeting->listener, address, size) && !listen(meeting->listener, SOMAXCONN);
}

/* Returns the first connection with the meeting's token, or -1 after @limit or the peer's end. */
static int answer(struct meeting *meeting, uint64_t limit)
{
	struct pollfd watched[] = { { .fd = meeting->listener, .events = POLLIN },
				    { .fd = meeting->control, .events = POLLRDHUP } };
	uint64_t deadline = clock_now() + limit;

	while (time_until(deadline) && !watched[1].revents) {
		const struct timespec left = clock_timespec(time_until(deadline));
		const char *stranger;
		int peer;

		ppoll(watched, ARRAY_SIZE(watched), &left, NULL);
		meeting->peer_size = sizeof(meeting->peer);
		peer = accept4(meeting->listener, (struct sockaddr *)&meeting->peer,
			       &meeting->peer_size, SOCK_CLOEXEC);
		if (peer < 0)
			continue;
		name_peer(meeting);
		stranger = greet(peer, meeting->token, MIN(time_until(deadline), ANSWER_LIMIT));
		if (!stranger)
			return peer;
		say("ignoring a call from %s, which %s", meeting->peer_name, stranger);
		close(peer);
	}
	return -1;
}

static bool be_called(struct meeting *meeting, uint16_t port, uint64_t limit,
		      struct failure *failure)
{
	if (!listen_on(meeting, port))
		return fail(failure, "cannot listen on port %u: %m", port);
	printf("Waiting on port %u for `tandem selftest HOST` on another host.\n", port);
	meeting->control = answer(meeting, limit);
	return meeting->control >= 0 ||
	       fail(failure, "no selftest called within %g s", (double)limit / SECOND);
}

bool meeting_open(struct meeting *meeting, const char *host, uint16_t port, uint64_t limit,
		  struct failure *failure)
{
	uint64_t own, peers;

	*meeting = (struct meeting){ .control = -1, .listener = -1 };
	if (!random_fill(&own, sizeof(own)))
		return fail(failure, "cannot draw a random number: %m");
	peers = own;
	if (!(host ? call(meeting, host, port, limit, failure) :
		     be_called(meeting, port, limit, failure)) ||
	    !exchange_words(meeting->control, &peers, sizeof(peers), failure))
		return false;
	meeting->token = (own ^ peers) | 1;
	return true;
}

int meeting_connect(const struct meeting *meeting, struct failure *failure)
{
	struct meeting copy = *meeting; /* a stranger must not take the peer's name */
	int peer;

	if (meeting_is_caller(meeting)) {
		peer = dial(meeting, SILENCE_LIMIT);
		if (peer >= 0 && greet(peer, meeting->token, SILENCE_LIMIT)) {
			close(peer);
			peer = -1;
		}
	} else {
		peer = answer(&copy, SILENCE_LIMIT);
	}
	if (peer < 0)
		failure_set(failure, "cannot talk to the peer: it has left");
	return peer;
}

void meeting_close(struct meeting *meeting)
{
	if (meeting->control >= 0)
		close(meeting->control);
	if (meeting->listener >= 0)
		close(meeting->listener);
}
