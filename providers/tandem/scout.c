#include "providers/tandem/scout.h"

#include <stdlib.h>
#include <sys/stat.h>

#include "common/clock.h"
#include "common/devices.h"

#define LOOK_INTERVAL SECOND

static struct timespec last_change(void)
{
	struct stat directory = { 0 };

	stat(HOST_DEVICE_DIRECTORY, &directory);
	return directory.st_mtim;
}

static bool same_time(struct timespec one, struct timespec other)
{
	return one.tv_sec == other.tv_sec && one.tv_nsec == other.tv_nsec;
}

/* It waits while the kernel is adding or removing a device. */
static void search(struct job *job)
{
	struct scout *scout = container_of(job, struct scout, search);

	scout->error = shadow_ports(&scout->list);
}

static void searched(struct job *job)
{
	struct scout *scout = container_of(job, struct scout, search);

	if (scout->error)
		scout->searched = (struct timespec){ 0 }; /* so the next look tries again */
	else if (scout->found)
		scout->found(scout, scout->list);
	else
		free(scout->list.ports);
}

/* A change is left alone for a while, in which udev gives the device its name and its mode. */
static void look(struct timer *timer)
{
	struct scout *scout = container_of(timer, struct scout, timer);
	struct timespec changed = last_change();
	bool settled = same_time(changed, scout->seen);

	scout->seen = changed;
	timer_set(scout->loop, timer, clock_now() + LOOK_INTERVAL);
	if (!settled || same_time(changed, scout->searched) || job_busy(&scout->search))
		return;
	if (!source_is_open(&scout->worker.source) && worker_create(&scout->worker, scout->loop, 1))
		return;
	scout->searched = changed;
	job_submit(&scout->worker, &scout->search, search, searched);
}

void scout_prepare(struct scout *scout)
{
	scout->seen = scout->searched = last_change();
}

void scout_start(struct scout *scout, struct loop *loop,
		 void (*found)(struct scout *, struct port_list))
{
	scout->loop = loop;
	scout->found = found;
	scout->timer.fire = look;
	timer_set(loop, &scout->timer, clock_now() + LOOK_INTERVAL);
}

void scout_stop(struct scout *scout)
{
	if (!scout->loop || loop_abandoned(scout->loop))
		return;
	scout->found = NULL;
	timer_cancel(scout->loop, &scout->timer);
	if (scout->worker.loop)
		worker_drain(&scout->worker);
	worker_destroy(&scout->worker);
}
