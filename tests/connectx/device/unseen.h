/*
 * ThreadSanitizer sees the emulator's calls of the C library, though not its code. It would take
 * the hardware's copies for races, and the emulator's lock, pipes and sockets for an order between
 * the client's threads, which would hide their races. So it is told to look away.
 */
#pragma once

/* Its runtime has these, in a process that has one. */
__attribute__((weak)) void AnnotateIgnoreSyncBegin(const char *file, int line);
__attribute__((weak)) void AnnotateIgnoreSyncEnd(const char *file, int line);
__attribute__((weak)) void AnnotateIgnoreWritesBegin(const char *file, int line);
__attribute__((weak)) void AnnotateIgnoreWritesEnd(const char *file, int line);

/* For the calling thread. They nest. Reads are ignored along with writes. */
static inline void unseen_begin(void)
{
	if (!AnnotateIgnoreSyncBegin)
		return;
	AnnotateIgnoreSyncBegin(__FILE__, __LINE__);
	AnnotateIgnoreWritesBegin(__FILE__, __LINE__);
}

static inline void unseen_end(void)
{
	if (!AnnotateIgnoreSyncEnd)
		return;
	AnnotateIgnoreWritesEnd(__FILE__, __LINE__);
	AnnotateIgnoreSyncEnd(__FILE__, __LINE__);
}
