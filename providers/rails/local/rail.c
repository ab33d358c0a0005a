/* The local rail's table of operations, and the socket where its peers dial. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/descriptor.h"
#include "common/random.h"
#include "common/say.h"
#include "providers/rails/local/local.h"

/* Out of descriptors the listener stays readable, so it is left alone for a while. */
#define REST (100 * MILLISECOND)

struct visitor {
	struct source socket;
	struct list node;
	struct local_rail *rail;
	struct challenge challenge;
};

static struct local_address address_of(const struct rail_card *card)
{
	struct local_address address;

	memcpy(&address, card->address, sizeof(address));
	return address;
}

/* An abstract name belongs to the network namespace, and goes with its process. */
socklen_t local_socket_address(const struct rail_card *card, struct sockaddr_un *address)
{
	*address = (struct sockaddr_un){ .sun_family = AF_UNIX };
	return offsetof(struct sockaddr_un, sun_path) + 1 +
	       snprintf(address->sun_path + 1, sizeof(address->sun_path) - 1, "tandem-%016" PRIx64,
			address_of(card).name);
}

static enum affinity affinity(const struct rail_card *one, const struct rail_card *other)
{
	struct local_address a = address_of(one), b = address_of(other);

	/* NCCL flushes what a NIC has written by a READ from itself, which must cross that NIC. */
	if (!a.name || !b.name || (a.name == b.name && a.beside_nics))
		return AFFINITY_NONE;
	return AFFINITY_LIKELY;
}

static void dismiss(struct visitor *visitor)
{
	source_close(visitor->rail->rail.loop, &visitor->socket);
	list_remove(&visitor->node);
	visitor->rail->visitor_count--;
	free(visitor);
}

static void greeted(struct source *source, UNUSED uint32_t events)
{
	struct visitor *visitor = container_of(source, struct visitor, socket);
	struct rail *rail = &visitor->rail->rail;
	struct rail_path *path = NULL;
	struct greeting greeting;
	int memory = -1, error = challenge_advance(&visitor->challenge, source->fd);
	ssize_t got = error ? -1 : packet_receive(source->fd, &greeting, sizeof(greeting), &memory);

	if (got < 0 && (error ?: errno) == EAGAIN)
		return;
	if (got == sizeof(greeting) && memory >= 0 &&
	    !card_check_sender(&greeting.from, &visitor->challenge))
		path = rail->events->greeted(rail, &greeting);
	if (path && !local_path_of(path)->shared && !local_path_of(path)->broken)
		local_join_path(local_path_of(path), source_release(rail->loop, source), memory);
	if (memory >= 0)
		close(memory);
	dismiss(visitor);
}

static void knocked(struct source *source, UNUSED uint32_t events)
{
	struct local_rail *local = container_of(source, struct local_rail, listener);
	struct visitor *visitor = calloc(1, sizeof(*visitor));
	int fd = visitor ? descriptor_lift(
				   accept4(source->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC)) :
			   -1;
	struct loop *loop = local->rail.loop;

	if (fd < 0 || source_open(loop, &visitor->socket, fd, EPOLLIN, greeted)) {
		free(visitor);
		source_watch(loop, source, 0);
		timer_set(loop, &local->timer, clock_now() + REST);
		return;
	}
	visitor->rail = local;
	list_append(&local->visitors, &visitor->node);
	if (++local->visitor_count > challenges_allowed())
		dismiss(list_first(&local->visitors, struct visitor, node));
}

static void rested(struct timer *timer)
{
	struct local_rail *local = container_of(timer, struct local_rail, timer);

	source_watch(local->rail.loop, &local->listener, EPOLLIN);
}

static int listen_as(struct local_rail *local, const struct rail_card *card)
{
	int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0), error;
	struct sockaddr_un address;
	socklen_t size = local_socket_address(card, &address);

	if (fd < 0)
		return errno;
	if (!bind(fd, (struct sockaddr *)&address, size) && !listen(fd, SOMAXCONN))
		return source_open(local->rail.loop, &local->listener, fd, EPOLLIN, knocked);
	error = errno;
	close(fd);
	return error;
}

/* If it fails, the card has no name, and no peer pairs with it. */
static int wake(struct rail *rail)
{
	struct local_rail *local = container_of(rail, struct local_rail, rail);
	struct rail_card card = rail->card;
	int error;

	if (address_of(&card).name)
		return 0;
	error = source_is_open(&local->closer.source) ?
			0 :
			worker_create(&local->closer, rail->loop, 1);
	if (!error)
		error = random_fill(card.address + offsetof(struct local_address, name),
				    sizeof(uint64_t)) ?
				listen_as(local, &card) :
				errno;
	if (error)
		say("no local rail: cannot listen on a unix socket (%s); peers on this host use the other rails",
		    strerror(error));
	else
		rail->card = card;
	return error;
}

static void detach_region(struct rail *rail, struct region *region)
{
	struct local_path *path;

	list_for_each(path, &container_of(rail, struct local_rail, rail)->paths, node)
		local_revoke_region(path, region);
}

static void destroy(struct rail *rail)
{
	struct local_rail *local = container_of(rail, struct local_rail, rail);
	struct visitor *visitor;

	list_for_each_safe(visitor, &local->visitors, node)
		dismiss(visitor);
	source_close(rail->loop, &local->listener);
	timer_cancel(rail->loop, &local->timer);
	worker_drain(&local->closer);
	worker_destroy(&local->closer);
	free(local);
}

static const struct rail_ops local_ops = {
	.within_host = true,
	.wake = wake,
	.destroy = destroy,
	.affinity = affinity,
	.detach_region = detach_region,
	.open_path = local_open_path,
	.close_path = local_close_path,
	.watch_path = local_watch_path,
	.send_control = local_send_control,
	.path_idle = local_path_idle,
	.open_channel = local_open_channel,
	.name_channel = framer_name_channel,
	.connect_channel = framer_connect_channel,
	.start_channel = framer_start_channel,
	.resume_channel = framer_resume_channel,
	.push_sends = local_push_sends,
	.fence_channel = local_fence_channel,
	.locate = framer_locate,
	.close_channel = local_close_channel,
};

struct rail *local_rail_create(struct loop *loop, bool beside_nics)
{
	struct local_rail *local = calloc(1, sizeof(*local));

	if (!local)
		return NULL;
	local->rail = (struct rail){
		.ops = &local_ops,
		.loop = loop,
		.card = { .kind = RAIL_LOCAL, .name = "local" },
	};
	local->rail.card.address[offsetof(struct local_address, beside_nics)] = beside_nics;
	local->timer.fire = rested;
	list_init(&local->visitors);
	list_init(&local->paths);
	return &local->rail;
}
