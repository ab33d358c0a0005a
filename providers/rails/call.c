#include "providers/rails/call.h"

#include <errno.h>
#include <stdlib.h>

#include "common/clock.h"

#define CONNECT_TIME (400 * MILLISECOND)
/* A refusal may be a firewall's. It stands only if no other way has answered by then. */
#define SECOND_OPINION_TIME (200 * MILLISECOND)
/* How long an answer to a guess waits for a certain address to show a sign of life. */
#define HEAD_START (50 * MILLISECOND)

struct attempt {
	struct greeter greeter;
	struct list node;
	struct call *call;
	bool certain;
};

void call_targets_add(struct call_targets *targets, struct in6_addr address, bool certain)
{
	for (unsigned int i = 0; i < targets->count; i++) {
		if (ip_equal(targets->targets[i].address, address)) {
			targets->targets[i].certain |= certain;
			return;
		}
	}
	if (targets->count < MAX_TARGETS)
		targets->targets[targets->count++] = (struct call_target){ address, certain };
}

static void drop(struct attempt *attempt)
{
	greeter_close(&attempt->greeter);
	list_remove(&attempt->node);
	free(attempt);
}

void call_cancel(struct call *call)
{
	struct attempt *attempt;

	if (!call->loop)
		return;
	list_for_each_safe(attempt, &call->attempts, node)
		drop(attempt);
	free(call->guess);
	call->guess = NULL;
	timer_cancel(call->loop, &call->timer);
}

static void answered(struct call *call, const struct attempt *attempt)
{
	struct card card = attempt->greeter.greeting.from;

	call_cancel(call);
	call->result(call, CALL_ANSWERED, &card);
}

/* Connections that the peer's kernel has accepted wait for as long as it keeps them alive. */
static void time_is_up(struct timer *timer)
{
	struct call *call = container_of(timer, struct call, timer);
	struct attempt *attempt;

	list_for_each_safe(attempt, &call->attempts, node)
		if (!attempt->greeter.connected || !attempt->certain)
			drop(attempt);
	if (!list_empty(&call->attempts))
		return;
	if (call->guess && !call->turned_away)
		answered(call, call->guess);
	else
		call->result(call, call->refused ? CALL_DEAD : CALL_UNREACHABLE, NULL);
}

static void end_by(struct call *call, uint64_t delay)
{
	timer_set(call->loop, &call->timer, MIN(call->timer.when ?: NEVER, clock_now() + delay));
}

static void attempt_failed(struct call *call, bool certain, int error)
{
	call->turned_away |= certain && (error == ECONNRESET || error == EPIPE);
	if (certain && (error == ECONNREFUSED || challenge_refused(error))) {
		call->refused = true;
		end_by(call, SECOND_OPINION_TIME);
	}
}

/* Whoever is at a guessed address may be lying, and must not win by being quicker. */
static void hold_guess(struct call *call, struct attempt *guess)
{
	struct attempt *attempt;

	greeter_close(&guess->greeter);
	list_remove(&guess->node);
	call->guess = guess;
	list_for_each_safe(attempt, &call->attempts, node)
		if (!attempt->certain)
			drop(attempt);
	end_by(call, list_empty(&call->attempts) ? 0 : HEAD_START);
}

static void attempt_done(struct greeter *greeter, int error)
{
	struct attempt *attempt = container_of(greeter, struct attempt, greeter);
	struct call *call = attempt->call;

	if (error == EINPROGRESS) {
		if (attempt->certain)
			call->result(call, CALL_ACCEPTED, NULL);
	} else if (!error && greeter->greeting.purpose == PURPOSE_ACCEPTED) {
		if (attempt->certain || greeter->sought)
			answered(call, attempt);
		else
			hold_guess(call, attempt);
	} else {
		if (!error && greeter->greeting.purpose == PURPOSE_WRONG_PROCESS)
			error = ECONNREFUSED;
		attempt_failed(call, attempt->certain, error);
		drop(attempt);
		if (list_empty(&call->attempts))
			end_by(call, 0);
	}
}

static void try(struct call *call, const struct interface *interface,
		const struct call_target *target, const struct greeting *greeting)
{
	struct attempt *attempt = calloc(1, sizeof(*attempt));
	int error;

	if (!attempt)
		return;
	error = greeter_dial(&attempt->greeter, call->loop, interface, target->address,
			     greeting->to.port, greeting, attempt_done);
	if (error) {
		attempt_failed(call, target->certain, error);
		free(attempt);
		return;
	}
	attempt->call = call;
	attempt->certain = target->certain;
	list_append(&call->attempts, &attempt->node);
}

/* Through the interfaces on the target's own network, or through all if there is none. */
static void try_remote(struct call *call, const struct interface *const *interfaces,
		       unsigned int count, const struct call_target *target,
		       const struct greeting *greeting)
{
	bool on_link = false;

	for (unsigned int i = 0; i < count; i++)
		on_link |= interfaces[i]->state == LINK_UP &&
			   interface_is_on_link(interfaces[i], target->address);
	for (unsigned int i = 0; i < count; i++)
		if (interfaces[i]->state == LINK_UP &&
		    (!on_link || interface_is_on_link(interfaces[i], target->address)))
			try(call, interfaces[i], target, greeting);
}

void call_start(struct call *call, struct loop *loop, const struct links *links,
		const struct interface *const *interfaces, unsigned int count,
		const struct call_targets *targets, const struct greeting *greeting,
		void (*result)(struct call *, enum call_result, const struct card *))
{
	const struct call_target *target, *end = targets->targets + targets->count;
	bool elsewhere = false;

	*call = (struct call){ .loop = loop, .timer.fire = time_is_up, .result = result };
	list_init(&call->attempts);

	/* Hosts can have an address in common, such as a container bridge's. */
	for (target = targets->targets; target < end; target++)
		elsewhere |= target->certain && !links_own(links, target->address);
	for (target = targets->targets; target < end; target++) {
		if (!links_own(links, target->address))
			try_remote(call, interfaces, count, target, greeting);
		else if (!elsewhere)
			try(call, NULL, target, greeting);
	}
	end_by(call, list_empty(&call->attempts) ? 0 : CONNECT_TIME);
}
