/* The engine's life, with what a process's fork and exit mean for it. */
#include "providers/tandem/engine.h"

#include <string.h>

#include "common/clock.h"
#include "common/say.h"
#include "providers/tandem/qp.h"
#include "providers/tandem/remote.h"

/* The longest that closing the device, or exiting, waits for peers to hear the last word. */
#define FAREWELL_TIME SECOND

static pthread_mutex_t current_lock = PTHREAD_MUTEX_INITIALIZER;
static struct engine *current;
static struct config config;
static bool wanted;

static void before_fork(void)
{
	pthread_mutex_lock(&current_lock);
	if (current)
		engine_lock(current);
}

static void after_fork_in_parent(void)
{
	if (current)
		engine_unlock(current);
	pthread_mutex_unlock(&current_lock);
}

/* The child must not keep its parent's sockets alive. It can start an engine of its own. */
static void after_fork_in_child(void)
{
	if (current)
		progress_abandon(&current->progress);
	current = NULL;
	pthread_mutex_unlock(&current_lock);
}

static void prepare(void)
{
	wanted = config_load(&config) && !config.disable;
	if (wanted)
		pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}

const struct config *engine_config(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, prepare);
	return wanted ? &config : NULL;
}

static void link_changed(struct links *links, struct interface *interface)
{
	struct engine *engine = container_of(links, struct engine, host.links);

	if (interface->state == LINK_UP)
		door_rebind(&engine->door, interface);
	for (unsigned int i = 0; i < engine->host.card.rail_count; i++) {
		struct rail *rail = engine->host.rails[i];

		if (rail->interface != interface)
			continue;
		rail->down = link_cause(interface->state);
		remotes_rail_changed(engine, i);
	}
}

static void answer_doorbell(struct progress *progress, uint32_t qp_number)
{
	struct qp *qp =
		table_find(&container_of(progress, struct engine, progress)->qps, qp_number);

	if (qp)
		qp_answer_doorbell(qp);
}

int engine_open_door(struct engine *engine)
{
	struct port_range ports = engine->config->ports;
	struct host *host = &engine->host;
	int error;

	if (loop_abandoned(engine_loop(engine)))
		return EIO;
	if (engine->door.port)
		return 0;
	error = door_open(&engine->door, engine_loop(engine), host->doors, host->card.door_count,
			  ports, remote_greeted);
	if (error)
		say("cannot listen on any port of %u-%u (`ports`; each process needs one): %s",
		    ports.first, ports.first + ports.count - 1, strerror(error));
	host->card.address.port = engine->door.port;
	return error;
}

static int start(struct engine *engine)
{
	int error = progress_create(&engine->progress, answer_doorbell);

	if (error)
		return error;
	engine->config = &config;
	engine->policy = (struct policy){ config.grace, config.hold_down, config.probe_misses };
	list_init(&engine->remotes);
	error = host_create(&engine->host, engine_loop(engine), &config, link_changed);
	if (!error) {
		/* A process that restarts on the same port gets other queue pair numbers. */
		engine->last_slot = engine->host.card.incarnation >> 32;
		error = progress_start(&engine->progress);
		if (error)
			host_destroy(&engine->host);
	}
	if (error)
		progress_destroy(&engine->progress);
	return error;
}

struct engine *engine_get(void)
{
	struct engine *engine;
	int error = 0;

	pthread_mutex_lock(&current_lock);
	if (!current) {
		engine = calloc(1, sizeof(*engine));
		error = engine ? start(engine) : ENOMEM;
		if (error)
			free(engine);
		else
			current = engine;
	}
	engine = current;
	if (engine)
		engine->users++;
	pthread_mutex_unlock(&current_lock);
	if (error)
		errno = error;
	return engine;
}

/* A process that ends right after its last receive must not fail its sender. */
static void take_leave(struct engine *engine)
{
	uint64_t deadline = clock_now() + FAREWELL_TIME;

	qps_disconnect(engine, NULL);
	while (!loop_abandoned(engine_loop(engine)) && !remotes_idle(engine) &&
	       clock_now() < deadline)
		progress_wait(&engine->progress);
}

static void stop(struct engine *engine)
{
	progress_stop(&engine->progress);
	engine_lock(engine);
	take_leave(engine);
	door_close(&engine->door);
	remotes_destroy(engine);
	engine_unlock(engine);

	host_destroy(&engine->host);
	progress_destroy(&engine->progress);
	table_destroy(&engine->qps);
	table_destroy(&engine->regions.by_key);
	free(engine);
}

void engine_put(struct engine *engine)
{
	pthread_mutex_lock(&current_lock);
	if (!--engine->users) {
		if (current == engine)
			current = NULL;
		stop(engine);
	}
	pthread_mutex_unlock(&current_lock);
}

/* Other threads may still be using the engine, so it stays. exit() may come from a signal. */
__attribute__((destructor)) static void exiting(void)
{
	if (pthread_mutex_trylock(&current_lock))
		return;
	if (current && progress_lock_within(&current->progress, FAREWELL_TIME)) {
		take_leave(current);
		engine_unlock(current);
	}
	pthread_mutex_unlock(&current_lock);
}
