#include "providers/rails/greeting.h"

#include <asm/byteorder.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <string.h>
#include <unistd.h>

#include "common/descriptor.h"

const struct interface inner_interface = {
	.name = "lo",
	.address.s6_addr32 = { 0, 0, __constant_htonl(UINT16_MAX),
			       __constant_htonl(INADDR_LOOPBACK) },
};

void socket_set(int fd, int level, int option, int value)
{
	setsockopt(fd, level, option, &value, sizeof(value));
}

int tcp_socket(int family)
{
	int fd = descriptor_lift(socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));

	if (fd >= 0)
		socket_set(fd, IPPROTO_TCP, TCP_NODELAY, 1);
	return fd;
}

int socket_bind(int fd, const struct interface *interface, bool to_device, uint16_t port)
{
	union ip_socket local = ip_to_socket(interface->address, port);

	/* Before Linux 5.7 that takes a privilege; the routes must then keep the rails apart. */
	if (to_device && !interface_is_loopback(interface) &&
	    setsockopt(fd, SOL_SOCKET, SO_BINDTODEVICE, interface->name, strlen(interface->name)) &&
	    errno != EPERM)
		return errno;
	if (!port)
		socket_set(fd, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, 1);
	return bind(fd, &local.any, sizeof(local)) ? errno : 0;
}

int greeting_send(int fd, const struct greeting *greeting)
{
	/* Little has gone before it into the socket's buffer, so it fits. */
	ssize_t sent = send(fd, greeting, sizeof(*greeting), MSG_DONTWAIT | MSG_NOSIGNAL);

	return sent == sizeof(*greeting) ? 0 : sent < 0 ? errno : ENOBUFS;
}

static union ip_socket far_end(const struct greeter *greeter)
{
	union ip_socket remote = { 0 };
	socklen_t size = sizeof(remote);

	getpeername(greeter->source.fd, &remote.any, &size);
	return remote;
}

struct in6_addr greeter_remote_address(const struct greeter *greeter)
{
	union ip_socket remote = far_end(greeter);

	return ip_from_socket(&remote);
}

uint16_t greeter_remote_port(const struct greeter *greeter)
{
	union ip_socket remote = far_end(greeter);

	return ntohs(remote.any.sa_family == AF_INET6 ? remote.ipv6.sin6_port :
							remote.ipv4.sin_port);
}

int card_check(struct card *card)
{
	if (!card->incarnation || card->door_count > MAX_RAILS || card->rail_count > MAX_RAILS)
		return EPROTO;
	for (unsigned int i = 0; i < card->rail_count; i++)
		card->rails[i].name[RAIL_NAME_SIZE - 1] = '\0';
	return 0;
}

int card_check_sender(struct card *card, const struct challenge *challenge)
{
	if (memcmp(&card->public_key, &challenge->theirs.public_key, KEY_SIZE) != 0 ||
	    !incarnation_is_of(card->incarnation, &card->public_key))
		return EPROTO;
	return card_check(card);
}

/* Reads no byte past the greeting: what follows is the next owner's. */
static int read_greeting(struct greeter *greeter)
{
	struct greeting *greeting = &greeter->greeting;
	ssize_t got = recv(greeter->source.fd, (char *)greeting + greeter->received,
			   sizeof(*greeting) - greeter->received, 0);

	if (got <= 0)
		return got ? errno : ECONNRESET;
	greeter->received += got;
	if (greeter->received < sizeof(*greeting))
		return EAGAIN;
	if (greeter->directed)
		return greeting->purpose != PURPOSE_ACCEPTED ||
				       incarnation_is_of(greeting->from.incarnation,
							 &greeting->from.public_key) ?
			       card_check(&greeting->from) :
			       EPROTO;
	if (greeter->sought && greeting->purpose == PURPOSE_ACCEPTED &&
	    greeting->from.incarnation != greeter->sought)
		return EPROTO;
	return card_check_sender(&greeting->from, &greeter->challenge);
}

/* A caller's greeting follows its proof at once, which saves a round trip. */
static int listen_to(struct greeter *greeter)
{
	bool had_answered = greeter->challenge.answered;
	int error = challenge_advance(&greeter->challenge, greeter->source.fd);

	if (error == EAGAIN && greeter->outgoing && greeter->challenge.answered && !had_answered)
		return greeting_send(greeter->source.fd, &greeter->greeting) ?: EAGAIN;
	return error ?: read_greeting(greeter);
}

static int finish_connecting(struct greeter *greeter)
{
	/* If connecting failed, this says why. */
	int error = challenge_begin(&greeter->challenge, greeter->source.fd);

	if (error)
		return error;
	greeter->connected = true;
	source_watch(greeter->loop, &greeter->source, EPOLLIN);
	return EINPROGRESS;
}

static void ready(struct source *source, UNUSED uint32_t events)
{
	struct greeter *greeter = container_of(source, struct greeter, source);
	int error = greeter->connected ? listen_to(greeter) : finish_connecting(greeter);

	if (error == EAGAIN)
		return;
	if (error && error != EINPROGRESS)
		greeter_close(greeter);
	greeter->done(greeter, error);
}

int greeter_dial(struct greeter *greeter, struct loop *loop, const struct interface *interface,
		 struct in6_addr address, uint16_t port, const struct greeting *greeting,
		 void (*done)(struct greeter *, int))
{
	union ip_socket remote = ip_to_socket(address, port);
	uint16_t own_port = greeting->purpose == PURPOSE_PROOF ? greeting->from.address.port : 0;
	int fd, error;

	*greeter = (struct greeter){
		.loop = loop,
		.outgoing = true,
		.directed = greeting->purpose == PURPOSE_FIND_LISTENER,
		.sought = greeting->to_incarnation,
		.greeting = *greeting,
		.done = done,
	};
	if (interface && interface_family(interface) != ip_family(address))
		return EAFNOSUPPORT;
	fd = tcp_socket(ip_family(address));
	if (fd < 0)
		return errno;
	/* Linux lets no other user bind a port once it has a listener. */
	if (own_port) {
		socket_set(fd, SOL_SOCKET, SO_REUSEADDR, 1);
		socket_set(fd, SOL_SOCKET, SO_REUSEPORT, 1);
	}
	error = interface ? socket_bind(fd, interface, true, own_port) : 0;
	if (!error && connect(fd, &remote.any, sizeof(remote)) && errno != EINPROGRESS)
		error = errno;
	if (error) {
		close(fd);
		return error;
	}

	/* A stopped process answers late; keep-alives tell it from a link that has gone since. */
	socket_set(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
	socket_set(fd, IPPROTO_TCP, TCP_KEEPIDLE, 1);
	socket_set(fd, IPPROTO_TCP, TCP_KEEPINTVL, 1);
	socket_set(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, 2000);
	return source_open(loop, &greeter->source, fd, EPOLLOUT, ready);
}

int greeter_accept(struct greeter *greeter, struct loop *loop, int fd,
		   void (*done)(struct greeter *, int))
{
	*greeter = (struct greeter){ .loop = loop, .connected = true, .done = done };
	return source_open(loop, &greeter->source, fd, EPOLLIN, ready);
}

int greeter_take(struct greeter *greeter)
{
	int fd = source_release(greeter->loop, &greeter->source);

	socket_set(fd, SOL_SOCKET, SO_KEEPALIVE, 0);
	socket_set(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, 0);
	return fd;
}

void greeter_close(struct greeter *greeter)
{
	source_close(greeter->loop, &greeter->source);
}
