#include "tests/checker/meet.h"

#include <arpa/inet.h>
#include <err.h>
#include <netinet/tcp.h>
#include <stdlib.h>

#define PORT 18515

int meet(const char *server, int protocol)
{
	struct sockaddr_in address = { .sin_family = AF_INET, .sin_port = htons(PORT) };
	int peer = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, protocol), on = 1;

	if (peer < 0)
		err(EXIT_FAILURE, "cannot make a socket");
	if (server) {
		if (inet_pton(AF_INET, server, &address.sin_addr) != 1)
			errx(EXIT_FAILURE, "%s is not an IPv4 address", server);
		if (connect(peer, (struct sockaddr *)&address, sizeof(address)))
			err(EXIT_FAILURE, "cannot connect to %s", server);
	} else {
		/* The listener stays open, as further subflows of Multipath TCP join through it. */
		setsockopt(peer, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
		if (bind(peer, (struct sockaddr *)&address, sizeof(address)) || listen(peer, 1))
			err(EXIT_FAILURE, "cannot listen on port %d", PORT);
		peer = accept4(peer, NULL, NULL, SOCK_CLOEXEC);
		if (peer < 0)
			err(EXIT_FAILURE, "cannot accept a client");
	}
	setsockopt(peer, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
	return peer;
}
