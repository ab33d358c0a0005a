/*
 * A device as its peers see it: tandem0, or the stand-in for one NIC. Each station has its own
 * GID, incarnation, keys and order of rails, its home rail first. So two processes that talk over
 * several NICs are several pairs of peers, each with its own best path. Under the engine's lock.
 */
#pragma once

#include "providers/tandem/engine.h"
#include "providers/tandem/herald.h"
#include "providers/tandem/roster.h"

struct station {
	struct engine *engine;
	struct list node;
	char device[IBV_SYSFS_NAME_MAX];
	struct rail *rails[MAX_RAILS]; /* by their numbers; the card has their order */
	struct card card;	       /* has their count; complete once the station is open */
	struct herald herald;
	struct list remotes;
	struct roster roster;
	struct traffic_class traffic; /* of the queue pair connected last */

	bool leaving; /* the process is ending, or closing its last context */

	struct domain domain; /* for the couriers' buffers */
	struct regions regions;
	struct list region_list;
	struct list postponed; /* regions that join that list once backups are given them */
	struct timer lull;
	uint64_t postponed_since, postponed_at;
	unsigned int registering; /* the client's calls that are under way */
	bool has_backups;
	/* Sets of rails, by their number here. */
	uint32_t attached; /* get every region */
	uint32_t warned;   /* have refused one */
	uint32_t unusable; /* have refused one that was needed */
};

/* Finds or makes the station for the device called @name. Returns NULL with errno set:
 * EREMOTE if the process has no room for it, and leaves it to its vendor. */
struct station *station_get(struct engine *engine, const char *name);
void station_destroy(struct station *station);

/* Lets peers find it, at the process's door. Returns 0; or an errno, having said why. */
int station_open_door(struct station *station);

static inline struct rail *station_home(const struct station *station)
{
	return station->rails[0];
}

/* Whether peers can find it. */
static inline bool station_is_open(const struct station *station)
{
	return station->card.address.port;
}

/* How its port is presented to clients. */
bool port_is_infiniband(const struct station *station);

/* The number of @rail here, or -1. */
int station_rail_number(const struct station *station, const struct rail *rail);
/* Why rail @number cannot serve this station, or CAUSE_NONE. */
enum cause station_rail_down(const struct station *station, unsigned int number);

/* Both return 0 or an errno. The first may give up the lock for a while. */
int station_add_region(struct station *station, struct region *region);
/* For a region whose key no peer ever sees: rails register it in the background. */
int station_adopt_region(struct station *station, struct region *region);
void station_remove_region(struct station *station, struct region *region);
void station_remove_domain(struct station *station, struct domain *domain);
/* Rail @number is going to be used. */
void station_attach_regions(struct station *station, unsigned int number);

void stations_link_changed(struct engine *engine, const struct interface *interface);
/* Events of the rails. */
void stations_rail_changed(struct rail *rail);
void station_region_refused(struct rail *rail, struct region *region, int error, bool needed);
