#include "providers/tandem/progress.h"

#include <errno.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/ring.h"

#define DOORBELLS 1023
/* While clients poll, the thread only checks this often that they still do. */
#define STANDBY_INTERVAL MILLISECOND
/* How long it stays on the descriptors after traffic that no poll is bound to follow. */
#define VIGIL (100 * MILLISECOND)
#define SPIN_TIME (100 * MICROSECOND)

int progress_create(struct progress *progress, void (*answer)(struct progress *, uint32_t))
{
	int error;

	*progress = (struct progress){
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.doorbells = ring_create(DOORBELLS, sizeof(uint32_t), RING_MANY_PRODUCERS),
		.answer = answer,
	};
	error = progress->doorbells ? loop_create(&progress->loop) : ENOMEM;
	if (error)
		ring_destroy(progress->doorbells);
	return error;
}

void progress_destroy(struct progress *progress)
{
	loop_run_tasks(&progress->loop);
	loop_destroy(&progress->loop);
	ring_destroy(progress->doorbells);
}

/* The holder makes system calls, at which a client's pthread_cancel() would leave the lock taken.
 */
static bool locked(struct progress *progress)
{
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &progress->cancel_state);
	return true;
}

void progress_lock(struct progress *progress)
{
	progress->waiters++;
	pthread_mutex_lock(&progress->lock);
	progress->waiters--;
	locked(progress);
}

/* A mutex is not fair: a spinning poller would keep it from those who sleep for it. */
static bool try_lock(struct progress *progress)
{
	return !progress->waiters && !pthread_mutex_trylock(&progress->lock) && locked(progress);
}

bool progress_lock_within(struct progress *progress, uint64_t timeout)
{
	struct timespec deadline = clock_timespec(clock_now() + timeout);
	int error;

	progress->waiters++;
	error = pthread_mutex_clocklock(&progress->lock, CLOCK_MONOTONIC, &deadline);
	progress->waiters--;
	return !error && locked(progress);
}

static void catch_up(struct progress *progress)
{
	uint32_t doorbell;

	for (uint32_t left = ring_count(progress->doorbells); left; left--)
		if (ring_take(progress->doorbells, &doorbell, sizeof(doorbell), 1))
			progress->answer(progress, doorbell);
	loop_run_tasks(&progress->loop);
}

void progress_unlock(struct progress *progress)
{
	do {
		int cancel_state = progress->cancel_state;

		catch_up(progress);
		pthread_mutex_unlock(&progress->lock);
		pthread_setcancelstate(cancel_state, NULL);
		/* Pairs with progress_ring(): either it gets the lock, or its doorbell is seen. */
		atomic_thread_fence(memory_order_seq_cst);
	} while (ring_count(progress->doorbells) && try_lock(progress));
}

void progress_ring(struct progress *progress, uint32_t doorbell)
{
	if (!try_lock(progress)) {
		if (ring_put(progress->doorbells, &doorbell, sizeof(doorbell))) {
			atomic_thread_fence(memory_order_seq_cst);
			if (try_lock(progress))
				progress_unlock(progress);
			return;
		}
		progress_lock(progress);
	}
	progress->answer(progress, doorbell);
	progress_unlock(progress);
}

void progress_poll(struct progress *progress)
{
	uint64_t quiet = NEVER;

	atomic_fetch_add_explicit(&progress->polls, 1, memory_order_relaxed);
	if (try_lock(progress)) {
		quiet = loop_dispatch(&progress->loop);
		progress_unlock(progress);
	}
	/* The lock's holder, or the peer itself, may be waiting for this very core. */
	if (quiet > SPIN_TIME)
		sched_yield();
}

/* Sleeps until @deadline or loop_wake(); and, if @watching, until a descriptor is ready. */
static bool doze(const struct loop *loop, bool watching, uint64_t deadline)
{
	struct pollfd fds[] = { { .fd = loop->wake_fd, .events = POLLIN },
				{ .fd = loop->epoll_fd, .events = POLLIN } };
	uint64_t now = clock_now();
	struct timespec timeout = clock_timespec(deadline - MIN(now, deadline));
	eventfd_t wakes;

	ppoll(fds, 1 + watching, deadline == NEVER ? NULL : &timeout, NULL);
	return fds[0].revents && !eventfd_read(loop->wake_fd, &wakes);
}

void progress_wait(struct progress *progress)
{
	catch_up(progress);
	poll(&(struct pollfd){ .fd = progress->loop.epoll_fd, .events = POLLIN }, 1, 1);
	loop_dispatch(&progress->loop);
}

/* One poll is a glance, after which a client may well sleep or spin on memory. */
static bool clients_poll(struct progress *progress, unsigned int *seen)
{
	unsigned int before = *seen;

	*seen = atomic_load_explicit(&progress->polls, memory_order_relaxed);
	return *seen - before > 1;
}

/*
 * Ranks spin on every core. From Linux 6.12 on, a thread that asks for short slices is let in
 * ahead of them when it wakes; it takes no privilege, and older kernels ignore it.
 */
static void ask_for_prompt_wakeups(void)
{
	struct {
		uint32_t size, policy;
		uint64_t flags;
		int32_t nice;
		uint32_t priority;
		uint64_t slice, deadline, period;
	} attributes = {
		.size = sizeof(attributes),
		.nice = getpriority(PRIO_PROCESS, 0),
		.slice = 100 * MICROSECOND,
	};

	if (sched_getscheduler(0) == SCHED_OTHER)
		syscall(SYS_sched_setattr, 0, &attributes, 0);
	prctl(PR_SET_TIMERSLACK, 10 * MICROSECOND);
}

static void *watch(void *argument)
{
	struct progress *progress = argument;
	struct loop *loop = &progress->loop;
	uint64_t vigil_until = 0;
	unsigned int polls = 0;

	prctl(PR_SET_NAME, "tandem");
	ask_for_prompt_wakeups();
	for (progress_lock(progress); progress->running; progress_lock(progress)) {
		uint64_t now, deadline;
		bool standing_by;

		loop->watched_until = 0;
		loop->standing_by = false;
		loop_dispatch(loop);
		catch_up(progress);

		now = clock_now();
		if (loop->watcher_wanted)
			vigil_until = now + VIGIL;
		loop->watcher_wanted = false;
		loop->standing_by = standing_by =
			clients_poll(progress, &polls) && now > vigil_until;
		loop->watched_until = deadline = standing_by ? 0 : loop_next_timer(loop);
		progress_unlock(progress);

		if (standing_by)
			while (!doze(loop, false, clock_now() + STANDBY_INTERVAL) &&
			       clients_poll(progress, &polls))
				;
		else
			doze(loop, true, deadline);
	}
	progress_unlock(progress);
	return NULL;
}

int progress_start(struct progress *progress)
{
	sigset_t all, before;
	int error;

	/* The job's signals are for the job's threads. */
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	progress->running = true;
	error = pthread_create(&progress->thread, NULL, watch, progress);
	if (error)
		progress->running = false;
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return error;
}

void progress_stop(struct progress *progress)
{
	if (!progress->running)
		return;
	progress_lock(progress);
	progress->running = false;
	loop_wake(&progress->loop);
	progress_unlock(progress);
	pthread_join(progress->thread, NULL);
}

void progress_abandon(struct progress *progress)
{
	loop_abandon(&progress->loop);
	progress->running = false;
	progress->waiters = 0;
	progress_unlock(progress);
}
