#include "providers/tandem/scribe.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/descriptor.h"
#include "common/say.h"
#include "common/thread.h"

#define BACKLOG 256
#define BATCH 16
#define RETRY_INTERVAL (5 * SECOND)
#define STOP_TIME SECOND

struct scribe {
	const struct config *config;
	pthread_t thread;

	/* The thread's; a forked child reads them. */
	_Atomic int directory, file;
	char name[32];
	uint64_t retry_at;

	pthread_mutex_t mutex; /* guards what follows; no system call is made under it */
	pthread_cond_t changed;
	bool stopping;
	struct status status;
	unsigned int first, count;
	struct event_record events[BACKLOG];
};

static void forget(_Atomic int *fd)
{
	int old = atomic_exchange(fd, -1);

	if (old >= 0)
		close(old);
}

static void complain(const struct scribe *scribe, int error)
{
	static atomic_bool said;

	if (!atomic_exchange(&said, true))
		say("cannot write to %s (`run_directory`): %s; this job is protected, but `tandem status`, `events` and `drain` may miss it",
		    run_path(&scribe->config->run_directory), run_error_text(error));
}

/* Cleaners of /tmp, and a reader that came before the lock, remove what is in use. */
static bool is_in_place(int fd)
{
	struct stat facts;

	return fd >= 0 && !fstat(fd, &facts) && facts.st_nlink;
}

static void remove_if_ended(UNUSED void *context, int directory, const char *name)
{
	int fd = run_open_file(directory, name, O_RDONLY, NULL);

	if (fd < 0)
		return;
	if (status_holder(fd) < 0)
		unlinkat(directory, name, 0);
	close(fd);
}

static bool has_directory(struct scribe *scribe)
{
	if (is_in_place(scribe->directory))
		return true;
	scribe_close_files(scribe);
	if (scribe->config->run_directory.off || clock_now() < scribe->retry_at)
		return false;
	scribe->directory = descriptor_lift(run_open_own(&scribe->config->run_directory));
	if (scribe->directory < 0) {
		complain(scribe, errno);
		scribe->retry_at = clock_now() + RETRY_INTERVAL;
		return false;
	}
	run_list(scribe->directory, STATUS_PREFIX, remove_if_ended, NULL);
	return true;
}

static int write_status(struct scribe *scribe, struct status *status)
{
	struct flock lock = { .l_type = F_WRLCK };
	ssize_t written;

	if (!is_in_place(scribe->file)) {
		forget(&scribe->file);
		scribe->file = descriptor_lift(
			run_open_file(scribe->directory, scribe->name, O_WRONLY | O_CREAT, NULL));
		if (scribe->file < 0 || fcntl(scribe->file, F_SETLK, &lock))
			return errno;
	}
	status_seal(status);
	written = pwrite(scribe->file, status->header, status->header->size, 0);
	return written < 0 ? errno : (size_t)written < status->header->size ? ENOSPC : 0;
}

static void write_all(struct scribe *scribe, struct status *status, struct event_record *events,
		      unsigned int count)
{
	int error = 0;

	if (has_directory(scribe)) {
		if (count)
			error = event_log_append(scribe->directory, events, count);
		if (status->header)
			error = write_status(scribe, status) ?: error;
	}
	/* The directory has just been removed, and will be made again. */
	if (error && error != ENOENT)
		complain(scribe, error);
	for (unsigned int i = 0; scribe->config->syslog && i < count; i++)
		event_syslog(&events[i]);
}

/* Waits for work. Returns false if there will be no more. */
static bool take(struct scribe *scribe, struct status *status, struct event_record *events,
		 unsigned int *count)
{
	pthread_mutex_lock(&scribe->mutex);
	while (!scribe->status.header && !scribe->count && !scribe->stopping)
		pthread_cond_wait(&scribe->changed, &scribe->mutex);
	*status = scribe->status;
	scribe->status.header = NULL;
	for (*count = 0; *count < BATCH && scribe->count; scribe->count--)
		events[(*count)++] = scribe->events[scribe->first++ % BACKLOG];
	pthread_mutex_unlock(&scribe->mutex);
	return status->header || *count;
}

static void *run(void *argument)
{
	struct event_record events[BATCH];
	struct scribe *scribe = argument;
	struct status status;
	unsigned int count;

	thread_settle_behind("tandem-scribe");
	while (take(scribe, &status, events, &count)) {
		thread_keep_up();
		write_all(scribe, &status, events, count);
		status_destroy(&status);
	}
	if (scribe->file >= 0)
		unlinkat(scribe->directory, scribe->name, 0);
	return NULL;
}

struct scribe *scribe_start(const struct config *config, uint64_t instance)
{
	struct scribe *scribe = calloc(1, sizeof(*scribe));
	int error = ENOMEM;

	if (scribe) {
		scribe->config = config;
		scribe->directory = scribe->file = -1;
		snprintf(scribe->name, sizeof(scribe->name), STATUS_PREFIX "%016" PRIx64, instance);
		pthread_mutex_init(&scribe->mutex, NULL);
		pthread_cond_init(&scribe->changed, NULL);
		error = thread_start(&scribe->thread, run, scribe);
	}
	if (!error)
		return scribe;
	say("cannot start the thread that publishes this job's status: %s", strerror(error));
	free(scribe);
	return NULL;
}

void scribe_close_files(struct scribe *scribe)
{
	forget(&scribe->file);
	forget(&scribe->directory);
}

void scribe_abandon(struct scribe *scribe)
{
	scribe_close_files(scribe);
	status_destroy(&scribe->status);
	free(scribe);
}

static void wake(struct scribe *scribe)
{
	pthread_mutex_unlock(&scribe->mutex);
	pthread_cond_signal(&scribe->changed);
}

void scribe_stop(struct scribe *scribe)
{
	struct timespec deadline = clock_timespec(record_time() + STOP_TIME);

	pthread_mutex_lock(&scribe->mutex);
	scribe->stopping = true;
	wake(scribe);
	if (pthread_timedjoin_np(scribe->thread, NULL, &deadline))
		pthread_detach(
			scribe->thread); /* a file system hangs; the thread keeps its memory */
	else
		scribe_abandon(scribe);
}

void scribe_status(struct scribe *scribe, struct status *status)
{
	struct status old;

	pthread_mutex_lock(&scribe->mutex);
	old = scribe->status;
	scribe->status = *status;
	wake(scribe);
	status_destroy(&old);
}

void scribe_event(struct scribe *scribe, const struct event_record *event, bool can_wait)
{
	pthread_mutex_lock(&scribe->mutex);
	if (scribe->count < BACKLOG)
		scribe->events[(scribe->first + scribe->count++) % BACKLOG] = *event;
	if (can_wait && scribe->count == 1)
		pthread_mutex_unlock(&scribe->mutex);
	else
		wake(scribe);
}
