/*
 * Finding the queues that have work. A doorbell is a store that wakes nobody, so the records are
 * swept: one load for each, through an array that touches no queue's own structure.
 */
#include <stdlib.h>

#include "tests/connectx/device/nic.h"

/* Several times what a record takes to look at, so that sweeps get a small share of the time. */
#define TIME_PER_RECORD 16

struct bell_slot {
	const _Atomic __be32 *record;
	__be32 quiet;
	uint64_t alarm;
	struct bell *bell;
};

bool bell_watch(struct bell *bell, const _Atomic __be32 *record, struct list *list,
		struct list *node)
{
	struct bells *bells = &nic.bells;

	if (bells->count == bells->room) {
		uint32_t room = 2 * bells->room ?: 1024;
		struct bell_slot *slots = reallocarray(bells->slots, room, sizeof(*slots));

		if (!slots)
			return false;
		bells->slots = slots;
		bells->room = room;
	}
	*bell = (struct bell){ .list = list, .node = node, .slot = bells->count++ };
	bells->slots[bell->slot] = (struct bell_slot){ record, *record, NEVER, bell };
	return true;
}

void bell_forget(struct bell *bell)
{
	struct bell_slot *slots = nic.bells.slots;

	if (!bell->list)
		return;
	slots[bell->slot] = slots[--nic.bells.count];
	slots[bell->slot].bell->slot = bell->slot;
	list_remove(bell->node);
}

void bell_silence(const struct bell *bell)
{
	struct bell_slot *slot = &nic.bells.slots[bell->slot];

	slot->quiet = *slot->record;
	slot->alarm = NEVER;
}

void bell_set_alarm(const struct bell *bell, uint64_t time)
{
	nic.bells.slots[bell->slot].alarm = time;
}

bool bells_sweep(void)
{
	struct bells *bells = &nic.bells;

	if (!is_due(bells->swept_at + (uint64_t)bells->count * TIME_PER_RECORD))
		return false;
	bells->swept_at = nic.now;
	for (const struct bell_slot *slot = bells->slots; slot < bells->slots + bells->count;
	     slot++)
		if (atomic_load_explicit(slot->record, memory_order_relaxed) != slot->quiet ||
		    is_due(slot->alarm))
			bell_ring(slot->bell);
	return true;
}
