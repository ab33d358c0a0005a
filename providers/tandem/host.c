#include "providers/tandem/host.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/random.h"
#include "common/say.h"
#include "providers/tandem/address.h"

enum cause link_cause(enum link_state state)
{
	static const enum cause causes[] = {
		[LINK_UP] = CAUSE_NONE,
		[LINK_NO_CARRIER] = CAUSE_CARRIER_LOST,
		[LINK_NO_ADDRESS] = CAUSE_ADDRESS_LOST,
		[LINK_DOWN] = CAUSE_LINK_DOWN,
	};

	return causes[state];
}

uint64_t host_guid(void)
{
	struct {
		char boot[40];
		char name[72];
		uint64_t network;
	} identity = { 0 };
	int fd = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
	uint64_t hash = 0xcbf29ce484222325; /* FNV-1a */
	struct stat network;

	if (fd < 0 || read(fd, identity.boot, sizeof(identity.boot)) <= 0)
		gethostname(identity.name, sizeof(identity.name));
	if (fd >= 0)
		close(fd);
	if (!stat("/proc/thread-self/ns/net", &network))
		identity.network = network.st_ino;

	for (size_t i = 0; i < sizeof(identity); i++)
		hash = (hash ^ ((uint8_t *)&identity)[i]) * 0x100000001b3;
	return hash >> 8 | UINT64_C(0x02) << 56; /* a locally administered EUI-64 */
}

static void choose_interfaces(struct host *host, const struct rail_patterns *patterns)
{
	const struct links *links = &host->links;

	for (int rank = 0; rank <= CONFIG_RAIL_PATTERNS; rank++) {
		for (unsigned int i = 0; i < links->count; i++) {
			const struct interface *interface = &links->interfaces[i];
			bool by_default = interface_is_private(interface) &&
					  !interface_is_loopback(interface);

			if (config_rail_rank(patterns, interface->name, by_default) != rank)
				continue;
			if (host->card.door_count < MAX_RAILS)
				host->doors[host->card.door_count++] = interface;
			else
				say("leaving out %s: a process uses %d rails at most",
				    interface->name, MAX_RAILS);
		}
	}
	for (unsigned int i = 0; i < links->count && !host->card.door_count; i++)
		if (config_rail_rank(patterns, links->interfaces[i].name,
				     interface_is_loopback(&links->interfaces[i])) >= 0)
			host->doors[host->card.door_count++] = &links->interfaces[i];
}

/* A glob may well match nothing on some hosts; a name that is missing is probably a mistake. */
static void check_names(const struct host *host, const struct rail_patterns *patterns)
{
	for (unsigned int n = 0; n < patterns->count; n++) {
		const char *name = patterns->pattern[n];
		bool found = strpbrk(name, "!*?[");

		for (unsigned int i = 0; i < host->links.count; i++)
			found |= !strcmp(host->links.interfaces[i].name, name);
		if (!found)
			say("rails: leaving out %s: no interface of that name has an IPv4 address",
			    name);
	}
}

static int create_rails(struct host *host, struct loop *loop)
{
	struct card *card = &host->card;

	for (unsigned int i = 0; i < card->door_count; i++) {
		struct rail *rail = tcp_rail_create(loop, host->doors[i]);

		if (!rail)
			return ENOMEM;
		rail->down = link_cause(host->doors[i]->state);
		card->doors[i] = host->doors[i]->address;
		card->rails[card->rail_count] = rail->card;
		host->rails[card->rail_count++] = rail;
	}
	return 0;
}

int host_create(struct host *host, struct loop *loop, const struct config *config,
		void (*changed)(struct links *, struct interface *))
{
	struct card *card = &host->card;
	int error;

	*host = (struct host){ .card.host = host_guid() };
	if (!random_fill(&card->incarnation, sizeof(card->incarnation)))
		return errno;
	card->incarnation |= 1;
	error = links_watch(&host->links, loop, changed);
	if (error)
		return error;

	choose_interfaces(host, &config->rails);
	if (card->door_count) {
		check_names(host, &config->rails);
		address_of_host(&card->address, host->doors, card->door_count);
		error = create_rails(host, loop);
	} else {
		say(config->rails.count ?
			    "no rail: `rails` matches no interface that has an IPv4 address" :
			    "no rail: no interface has a private IPv4 address, and loopback is down");
		error = ENODEV;
	}
	if (error)
		host_destroy(host);
	return error;
}

void host_destroy(struct host *host)
{
	for (unsigned int i = 0; i < host->card.rail_count; i++)
		host->rails[i]->ops->destroy(host->rails[i]);
	links_destroy(&host->links);
}
