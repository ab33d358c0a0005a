/* The engine's life, with what a process's fork and exit mean for it. */
#include "providers/tandem/engine.h"

#include <string.h>

#include "common/clock.h"
#include "common/say.h"
#include "providers/memory/route.h"
#include "providers/tandem/cm/cm.h"
#include "providers/tandem/cq.h"
#include "providers/tandem/qp.h"
#include "providers/tandem/remote.h"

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
	if (current) {
		publish_abandon(current);
		qps_abandon(current);
		progress_abandon(&current->progress);
	}
	current = NULL;
	pthread_mutex_unlock(&current_lock);
}

static void prepare(void)
{
	wanted = config_load(&config) && !config.disable;
	routes_direct = config.p2p;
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

	host_link_changed(&engine->host, interface);
	stations_link_changed(engine, interface);
}

static void answer_doorbell(struct progress *progress, uint32_t doorbell)
{
	struct engine *engine = container_of(progress, struct engine, progress);
	void *queue = table_find(doorbell & CQ_DOORBELL ? &engine->cqs : &engine->qps, doorbell);

	if (queue && doorbell & CQ_DOORBELL)
		cq_answer_doorbell(queue);
	else if (queue)
		qp_answer_doorbell(queue);
}

static int start(struct engine *engine)
{
	int error = credentials_renew(config.secret_file) ?:
			    progress_create(&engine->progress, answer_doorbell);

	if (error)
		return error;
	engine->config = &config;
	engine->policy = (struct policy){
		.crowd = &engine->crowd,
		.grace = config.grace,
		.hold_down = config.hold_down,
		.probe_misses = config.probe_misses,
		.switch_every = config.switch_every,
		.last_resort_limit = config.last_resort_limit,
		.leave_degraded = config.leave_degraded,
	};
	list_init(&engine->stations);
	error = host_create(&engine->host, engine_loop(engine), &config, link_changed, &rail_events,
			    engine);
	if (!error) {
		/* A process that restarts on the same port gets other queue pair numbers. */
		engine->last_slot = clock_now() / MICROSECOND;
		drains_start(engine);
		publish_start(engine);
		error = progress_start(&engine->progress);
		if (error) {
			publish_stop(engine);
			drains_stop(engine);
			host_destroy(&engine->host);
		}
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

void engine_count_routes(void)
{
	pthread_mutex_lock(&current_lock);
	if (current) {
		engine_lock(current);
		engine_collect_bytes(current);
		engine_unlock(current);
	}
	pthread_mutex_unlock(&current_lock);
}

static bool all_said(struct engine *engine)
{
	struct station *station;

	list_for_each(station, &engine->stations, node)
		if (!remotes_idle(station))
			return false;
	return true;
}

/* A process that ends right after its last receive must not fail its sender. */
static void take_leave(struct engine *engine)
{
	uint64_t deadline = clock_now() + FAREWELL_TIME;
	struct station *station;

	qps_disconnect(engine, NULL);
	list_for_each(station, &engine->stations, node)
		remotes_take_leave(station);
	while (!loop_abandoned(engine_loop(engine)) && !all_said(engine) && clock_now() < deadline)
		progress_wait(&engine->progress);
}

static void stop(struct engine *engine)
{
	struct station *station;

	progress_stop(&engine->progress);
	engine_lock(engine);
	take_leave(engine);
	door_close(&engine->door);
	beacon_close(&engine->beacon, engine_loop(engine));
	list_for_each_safe(station, &engine->stations, node)
		station_destroy(station);
	loop_run_tasks(engine_loop(engine));
	publish_stop(engine);
	drains_stop(engine);
	cm_destroy(engine);
	host_destroy(&engine->host);
	engine_unlock(engine);
	progress_destroy(&engine->progress);
	table_destroy(&engine->qps);
	table_destroy(&engine->cqs);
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
		bool usable = qps_are_free(current, clock_now() + FAREWELL_TIME);

		if (usable)
			take_leave(current);
		publish_stop(current);
		if (usable)
			engine_unlock(current);
		else /* a doorbell could lead to the lock that this thread has */
			progress_unlock_idly(&current->progress);
	}
	pthread_mutex_unlock(&current_lock);
}
