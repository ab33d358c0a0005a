#include "providers/tandem/pairing.h"

#include <stdlib.h>
#include <string.h>

/* Rails are numbered by preference. The leader's comes first, at both ends. */
struct pair {
	uint8_t leaders, followers;
	bool crossed;
	enum affinity affinity;
};

static int by_preference(const struct pair *a, const struct pair *b)
{
	return (a->leaders + a->followers) - (b->leaders + b->followers) ?: a->leaders - b->leaders;
}

static int by_affinity(const void *one, const void *other)
{
	const struct pair *a = one, *b = other;

	return (int)b->affinity - (int)a->affinity ?: by_preference(a, b);
}

static int by_rank(const void *one, const void *other)
{
	const struct pair *a = one, *b = other;

	return a->crossed - b->crossed ?: a->crossed ? by_affinity(a, b) : by_preference(a, b);
}

static enum affinity affinity_of(const struct rail *rail, const struct rail_card *remote,
				 bool same_host)
{
	if (rail->card.kind != remote->kind)
		return AFFINITY_NONE;
	if (same_host)
		return strcmp(rail->card.name, remote->name) ? AFFINITY_POSSIBLE : AFFINITY_LIKELY;
	return rail->ops->affinity(&rail->card, remote);
}

static int list_pairs(const struct host *host, const struct card *remote, bool leader,
		      struct pair *pairs)
{
	int count = 0;

	for (unsigned int here = 0; here < host->card.rail_count; here++) {
		for (unsigned int there = 0; there < remote->rail_count; there++) {
			pairs[count] = (struct pair){
				.leaders = leader ? here : there,
				.followers = leader ? there : here,
				.affinity = affinity_of(host->rails[here], &remote->rails[there],
							remote->host == host->card.host),
			};
			count += pairs[count].affinity != AFFINITY_NONE;
		}
	}
	return count;
}

/* Each rail gets its likeliest partner. Those pairs are independent, and come before the rest. */
static void mark_crossed(struct pair *pairs, int count)
{
	uint32_t leaders_taken = 0, followers_taken = 0;

	qsort(pairs, count, sizeof(*pairs), by_affinity);
	for (struct pair *pair = pairs; pair < pairs + count; pair++) {
		pair->crossed =
			(leaders_taken >> pair->leaders | followers_taken >> pair->followers) & 1;
		if (pair->crossed)
			continue;
		leaders_taken |= 1U << pair->leaders;
		followers_taken |= 1U << pair->followers;
	}
}

int pair_rails(const struct host *host, const struct card *remote, bool leader,
	       struct path paths[MAX_PATHS])
{
	struct pair pairs[MAX_RAILS * MAX_RAILS];
	int count = list_pairs(host, remote, leader, pairs);

	mark_crossed(pairs, count);
	qsort(pairs, count, sizeof(*pairs), by_rank);

	/* Within a host no link is crossed, so one path is enough. */
	count = MIN(count, remote->host == host->card.host ? 1 : MAX_PATHS);
	for (int i = 0; i < count; i++)
		paths[i] = (struct path){
			.local_rail = leader ? pairs[i].leaders : pairs[i].followers,
			.remote_rail = leader ? pairs[i].followers : pairs[i].leaders,
		};
	return count;
}
