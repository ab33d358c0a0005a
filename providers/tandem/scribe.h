/*
 * The thread that writes this process's status file and events, so that the engine never waits for
 * a disk or a daemon. What it cannot keep up with is dropped. A run directory that cannot be used
 * costs one message, and is tried again now and then. The caller serialises these functions.
 */
#pragma once

#include "common/event_log.h"
#include "common/status_file.h"

struct scribe;

/* Returns NULL, having said why, if it cannot start. @config must outlive the process. */
struct scribe *scribe_start(const struct config *config, uint64_t instance);
/* Writes what is left and removes the status file, but waits only a second for that. */
void scribe_stop(struct scribe *scribe);
/* In the child of a fork, in place of scribe_stop(): the files stay the parent's. */
void scribe_abandon(struct scribe *scribe);
/* The part of that which is safe whatever the fork has interrupted. */
void scribe_close_files(struct scribe *scribe);

/* Takes @status over. It replaces one that has not been written yet. */
void scribe_status(struct scribe *scribe, struct status *status);
/* An event that @can_wait may be written only with the next one, or with the next status. */
void scribe_event(struct scribe *scribe, const struct event_record *event, bool can_wait);
