/*
 * The peer's keys on a backup. A requester asks for one when it first needs it, and keeps the
 * answer. NICs give a key out again, mlx5 at once, so the owner withdraws an answer when its region
 * is deregistered; and until that is confirmed, it gives the client's key to no other region.
 */
#include "common/clock.h"
#include "providers/rails/verbs/nic.h"

#define MOST_REMOTE_KEYS 65536
/* A table cannot hold NULL, and a real key may be 0. */
#define KEY_IS_THERE (UINT64_C(1) << 32)
#define FIRST_REMINDER (10 * MILLISECOND)

enum lookup key_remote(struct verbs_channel *channel, uint32_t key, uint32_t *real)
{
	struct datagram query = { .kind = DATAGRAM_KEY_QUERY };
	uintptr_t known;

	*real = channel->remote.native ? key : 0;
	if (channel->remote.native)
		return KEY_FOUND;
	if (!key || key == channel->invalid_key)
		return KEY_INVALID;
	known = channel->path ? (uintptr_t)table_find(&channel->path->keys, key) : 0;
	*real = known;
	if (known)
		return KEY_FOUND;

	if (!channel->resend.when) {
		query.key.key = key;
		channel_send(channel, &query);
		channel_await_answer(channel);
	}
	return KEY_AWAITED;
}

void key_learnt(struct verbs_channel *channel, const struct datagram *answer)
{
	struct verbs_path *path = channel->path;
	uint32_t key = answer->key.key;

	if (path->keys.count >= MOST_REMOTE_KEYS)
		table_destroy(&path->keys);
	/* One that a withdrawal has overtaken is asked for again. */
	if (!answer->key.valid)
		channel->invalid_key = key;
	else if (key && !table_find(&path->keys, key) && answer->key.serial >= path->serial_heard)
		table_insert(&path->keys, key,
			     (void *)(uintptr_t)(KEY_IS_THERE | answer->key.real));
	channel_answered(channel);
}

void keys_forget(struct verbs_path *path, const struct datagram *withdrawal)
{
	struct datagram confirmation = { .kind = DATAGRAM_FORGOTTEN };

	if (withdrawal->withdrawn.count > WITHDRAWN_KEYS)
		table_destroy(&path->keys);
	for (uint32_t i = 0; i < MIN(withdrawal->withdrawn.count, WITHDRAWN_KEYS); i++)
		if (table_find(&path->keys, withdrawal->withdrawn.keys[i]))
			table_remove(&path->keys, withdrawal->withdrawn.keys[i]);
	path->serial_heard = MAX(path->serial_heard, withdrawal->withdrawn.serial);
	confirmation.withdrawn.serial = withdrawal->withdrawn.serial;
	datagram_send(path, &confirmation);
}

static void send_withdrawal(struct timer *timer)
{
	struct verbs_path *path = container_of(timer, struct verbs_path, told.reminder);
	struct datagram datagram = { .kind = DATAGRAM_FORGET };
	struct told_keys *told = &path->told;

	datagram.withdrawn.serial = told->serial;
	datagram.withdrawn.count = told->withdrawn_count;
	for (uint32_t i = 0; i < MIN(told->withdrawn_count, WITHDRAWN_KEYS); i++)
		datagram.withdrawn.keys[i] = told->withdrawn[i];
	datagram_send(path, &datagram);
	timer_set(path->path.rail->loop, timer, clock_now() + told->interval);
	told->interval = MIN(2 * told->interval, SECOND);
}

/* Makes sure that withdrawing it later needs no memory. Returns false if there is none now. */
static bool note_told(struct verbs_path *path, struct regions *regions, uint32_t key)
{
	struct told_keys *told = &path->told;
	uint32_t needed = told->keys.count + told->withdrawn_count + 1;

	if (table_find(&told->keys, key))
		return true;
	if (needed > told->room) {
		uint32_t *larger = reallocarray(told->withdrawn, 2 * needed, sizeof(*larger));

		if (!larger)
			return false;
		told->withdrawn = larger;
		told->room = 2 * needed;
	}
	told->regions = regions;
	told->reminder.fire = send_withdrawal;
	if (!regions_hold_key(regions, key))
		return false;
	if (table_insert(&told->keys, key, path))
		return true;
	regions_release_key(regions, key);
	return false;
}

void key_queried(struct verbs_channel *channel, const struct datagram *query)
{
	struct regions *regions = (struct regions *)channel->channel.endpoint->regions;
	struct datagram answer = { .kind = DATAGRAM_KEY };
	const struct ibv_mr *mr;
	enum lookup result = key_look_up(channel, query->key.key, &mr);

	if (result == KEY_AWAITED ||
	    (result == KEY_FOUND && !note_told(channel->path, regions, query->key.key)))
		return;
	answer.key.key = query->key.key;
	answer.key.valid = result == KEY_FOUND;
	answer.key.real = result == KEY_FOUND ? mr->rkey : 0;
	answer.key.serial = channel->path->told.serial;
	channel_send(channel, &answer);
}

void key_withdraw(struct verbs_rail *rail, const struct region *region)
{
	if (!regions_key_is_held(region->table, region->key))
		return;
	for (uint32_t i = 0; rail->paths.slots && i <= rail->paths.mask; i++) {
		struct verbs_path *path = rail->paths.slots[i].value;

		if (!path || path->told.regions != region->table ||
		    !table_find(&path->told.keys, region->key))
			continue;
		table_remove(&path->told.keys, region->key);
		path->told.withdrawn[path->told.withdrawn_count++] = region->key;
		path->told.serial++;
		path->told.interval = FIRST_REMINDER;
		send_withdrawal(&path->told.reminder);
	}
}

static void release_withdrawn(struct verbs_path *path)
{
	struct told_keys *told = &path->told;

	while (told->withdrawn_count)
		regions_release_key(told->regions, told->withdrawn[--told->withdrawn_count]);
	timer_cancel(path->path.rail->loop, &told->reminder);
}

void keys_forgotten(struct verbs_path *path, const struct datagram *confirmation)
{
	if (confirmation->withdrawn.serial == path->told.serial)
		release_withdrawn(path);
}

void keys_close_path(struct verbs_path *path)
{
	struct told_keys *told = &path->told;

	release_withdrawn(path);
	for (uint32_t i = 0; told->keys.slots && i <= told->keys.mask; i++)
		if (told->keys.slots[i].value)
			regions_release_key(told->regions, told->keys.slots[i].key);
	table_destroy(&told->keys);
	free(told->withdrawn);
	table_destroy(&path->keys);
}
