/* failover/'s reports, as lines on standard error. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "common/say.h"
#include "providers/tandem/address.h"
#include "providers/tandem/remote.h"

#define PATH_TEXT_SIZE (2 * RAIL_NAME_SIZE + 32)

static const char *path_text(const struct remote *remote, int index, char text[PATH_TEXT_SIZE])
{
	const struct path *path = &remote->paths[index];

	snprintf(text, PATH_TEXT_SIZE, "%s->%s", remote->station->card.rails[path->local_rail].name,
		 remote->card.rails[path->remote_rail].name);
	return text;
}

static const char *path_and_mode(const struct remote *remote, int index, char text[PATH_TEXT_SIZE])
{
	const struct rail_path *path = remote->rail_paths[index];
	size_t length = strlen(path_text(remote, index, text));

	if (path && path->rail->ops->path_mode)
		snprintf(text + length, PATH_TEXT_SIZE - length, " (%s mode)",
			 path->rail->ops->path_mode(path));
	return text;
}

static const char *plural(uint64_t count)
{
	return count == 1 ? "" : "s";
}

void remote_report(struct peer *peer, const struct report *report)
{
	char name[ADDRESS_TEXT_SIZE], from[PATH_TEXT_SIZE], to[PATH_TEXT_SIZE], pairs[32];
	const struct remote *remote = remote_of(peer);
	const char *cause = cause_text(report->cause);

	address_text(&remote->card.address, name);
	snprintf(pairs, sizeof(pairs), "%u queue pair%s", report->connections,
		 plural(report->connections));

	switch (report->kind) {
	case REPORT_FAILOVER:
	case REPORT_FAILBACK:
		say("%s: peer %s: %s to %s, cause: %s; %s, %" PRIu64
		    " request%s replayed, pause %.2f ms",
		    report->kind == REPORT_FAILOVER ? "failover" : "failback", name,
		    path_text(remote, report->from, from), path_and_mode(remote, report->to, to),
		    cause, pairs, report->replayed, plural(report->replayed),
		    (double)report->pause / MILLISECOND);
		break;
	case REPORT_UNPROTECTED:
		if (remote_path_is_internal(remote, report->to))
			break; /* there is no link to lose */
		if (report->from == NO_PATH)
			say("unprotected: peer %s: %s on %s with no backup, cause: one end has only one rail",
			    name, pairs, path_text(remote, report->to, to));
		else
			say("unprotected: peer %s: %s on %s with no backup, cause: %s on %s", name,
			    pairs, path_text(remote, report->to, to), cause,
			    path_text(remote, report->from, from));
		break;
	case REPORT_OUTAGE:
		say("outage: peer %s: no path for %s, cause: %s; requests wait up to %g s", name,
		    pairs, cause, (double)peer->policy->grace / SECOND);
		break;
	case REPORT_FAILED:
		say("failed: peer %s: %s, cause: %s", name, pairs, cause);
		break;
	}
}
