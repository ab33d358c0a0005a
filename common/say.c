#include "common/say.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define PREFIX "tandem: "

static void write_without_sigpipe(const char *line, size_t length)
{
	const struct timespec no_wait = { 0 };
	sigset_t pipe_only, before, pending;
	ssize_t written;

	sigemptyset(&pipe_only);
	sigaddset(&pipe_only, SIGPIPE);
	pthread_sigmask(SIG_BLOCK, &pipe_only, &before);
	sigpending(&pending);
	do
		written = write(STDERR_FILENO, line, length);
	while (written < 0 && errno == EINTR);
	/* A SIGPIPE that was already pending is the job's own. */
	if (written < 0 && errno == EPIPE && !sigismember(&pending, SIGPIPE))
		sigtimedwait(&pipe_only, NULL, &no_wait);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
}

void say(const char *format, ...)
{
	char line[1024] = PREFIX;
	int saved_errno = errno;
	va_list arguments;
	size_t length;

	va_start(arguments, format);
	vsnprintf(line + strlen(PREFIX), sizeof(line) - strlen(PREFIX), format, arguments);
	va_end(arguments);

	for (length = 0; line[length]; length++)
		if ((unsigned char)line[length] < ' ' || line[length] == '\x7f')
			line[length] = '?';
	line[length++] = '\n';
	write_without_sigpipe(line, length);
	errno = saved_errno;
}
