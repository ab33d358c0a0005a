#include "providers/tandem/cm/leads.h"

#include <stdlib.h>
#include <string.h>

#include "providers/tandem/cm/service.h"
#include "providers/tandem/remote.h"

struct acquaintance {
	uint16_t port;
	uint32_t door_count;
	struct in6_addr doors[MAX_RAILS];
};

static struct acquaintance acquaintance_from(const struct card *card)
{
	struct acquaintance known = { .port = card->address.port, .door_count = card->door_count };

	memcpy(known.doors, card->doors, sizeof(known.doors));
	return known;
}

/* It is only a help, so it may fail. */
void acquaintances_note(struct acquaintances *acquaintances, in_addr_t address,
			const struct card *card)
{
	struct acquaintance *known = table_find(&acquaintances->by_address, address);

	if (!known) {
		known = malloc(sizeof(*known));
		if (!known || !table_insert(&acquaintances->by_address, address, known)) {
			free(known);
			return;
		}
	}
	*known = acquaintance_from(card);
}

void acquaintances_destroy(struct acquaintances *acquaintances)
{
	struct table *table = &acquaintances->by_address;

	for (uint32_t i = 0; table->slots && i <= table->mask; i++)
		free(table->slots[i].value);
	table_destroy(table);
}

static struct acquaintance recall(const struct engine *engine,
				  const struct acquaintances *acquaintances, in_addr_t address)
{
	const struct acquaintance *known = table_find(&acquaintances->by_address, address);
	const struct station *station;
	const struct remote *remote;

	if (known)
		return *known;
	list_for_each(station, &engine->stations, node)
		list_for_each(remote, &station->remotes, node)
			for (unsigned int i = 0; i < remote->card.door_count; i++)
				if (ipv4_of(remote->card.doors[i]) == address)
					return acquaintance_from(&remote->card);
	return (struct acquaintance){ 0 };
}

/*
 * Hosts tend to be numbered alike on all their networks: by the same last bits; or, where the
 * rails share one network, at the same distance from each other.
 */
static void guess(const struct host *host, const struct interface *source, in_addr_t destination,
		  struct call_targets *targets)
{
	uint32_t distance = ntohl(destination) - ntohl(ipv4_of(source->address));
	struct in6_addr wanted = ipv4_mapped(destination);

	for (unsigned int i = 0; i < host->door_count; i++) {
		const struct interface *door = host->doors[i];
		struct in6_addr shifted =
			ipv4_mapped(htonl(ntohl(ipv4_of(door->address)) + distance));

		if (interface_is_loopback(door) || interface_family(door) != AF_INET)
			continue;
		if (interface_is_on_link(source, wanted) && interface_is_on_link(door, shifted))
			call_targets_add(targets, shifted, false);
		else
			call_targets_add(targets,
					 ip_splice(door->address, door->prefix_length, wanted),
					 false);
	}
}

/* The interfaces that are up, of the doors and @source. Returns how many. */
static unsigned int list_ways(const struct host *host, const struct interface *source,
			      const struct interface *ways[MAX_RAILS + 1])
{
	unsigned int count = 0;

	if (source->state == LINK_UP && !interface_is_loopback(source))
		ways[count++] = source;
	for (unsigned int i = 0; i < host->door_count; i++)
		if (host->doors[i] != source && host->doors[i]->state == LINK_UP &&
		    !interface_is_loopback(host->doors[i]))
			ways[count++] = host->doors[i];
	return count;
}

/* Through the interfaces on its own network; if there is none, every way. */
static void follow_ways(const struct host *host, const struct interface *source, struct lead lead,
			void (*follow)(const struct lead *, void *), void *argument)
{
	const struct interface *ways[MAX_RAILS + 1];
	unsigned int count = list_ways(host, source, ways);
	bool on_link = false;

	for (unsigned int i = 0; i < count; i++)
		on_link |= interface_is_on_link(ways[i], lead.address);
	if (!on_link && !lead.certain)
		return;
	for (unsigned int i = 0; i < count; i++) {
		lead.interface = ways[i];
		if (on_link ? interface_is_on_link(ways[i], lead.address) :
			      interface_family(ways[i]) == ip_family(lead.address))
			follow(&lead, argument);
	}
}

void leads_list(const struct station *station, const struct interface *source,
		const struct acquaintances *acquaintances, in_addr_t destination,
		void (*follow)(const struct lead *, void *), void *argument)
{
	const struct host *host = &station->engine->host;
	struct call_targets targets = { 0 };
	struct acquaintance known;

	if (is_loopback(destination) || links_own(&host->links, ipv4_mapped(destination))) {
		for (unsigned int i = 0; i < host->door_count; i++)
			if (ip_is_set(host->doors[i]->address))
				follow(&(struct lead){ .address = host->doors[i]->address,
						       .port = station->engine->door.port,
						       .can_wait = i },
				       argument);
		return;
	}

	known = recall(station->engine, acquaintances, destination);
	call_targets_add(&targets, ipv4_mapped(destination), true);
	for (unsigned int i = 0; i < known.door_count; i++)
		call_targets_add(&targets, known.doors[i], true);
	guess(host, source, destination, &targets);

	for (unsigned int i = 0; i < targets.count; i++) {
		const struct lead lead = { .address = targets.targets[i].address,
					   .port = known.port,
					   .certain = targets.targets[i].certain,
					   .can_wait = i && source->state == LINK_UP };

		/* Hosts can have an address in common, such as a container bridge's. */
		if (!links_own(&host->links, lead.address))
			follow_ways(host, source, lead, follow, argument);
	}
}
