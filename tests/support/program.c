#include "tests/support/program.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/clock.h"
#include "tests/support/runner.h"

#define DEFAULT_TIME_LIMIT (30 * SECOND)
#define POLL_INTERVAL (2 * MILLISECOND)

/* A file rather than a pipe, so that a program never blocks because nobody reads. */
static int open_capture(void)
{
	int file = memfd_create("capture", MFD_CLOEXEC);

	if (file < 0 || fcntl(file, F_SETFL, O_APPEND) != 0)
		test_abandon(__FILE__, __LINE__, "a capture file can be made");
	return file;
}

static void read_capture(int file, char **text)
{
	struct stat status;
	ssize_t length;

	free(*text);
	*text = fstat(file, &status) == 0 ? malloc(status.st_size + 1) : NULL;
	if (!*text)
		test_abandon(__FILE__, __LINE__, "the captured output can be read");
	length = pread(file, *text, status.st_size, 0);
	(*text)[MAX(length, 0)] = '\0';
}

static void __attribute__((noreturn)) become(const struct program *program)
{
	setpgid(0, 0);
	dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
	dup2(program->output_file, STDOUT_FILENO);
	dup2(program->errors_file, STDERR_FILENO);
	for (const char *const *change = program->environment; change && *change; change++) {
		if (strchr(*change, '='))
			putenv((char *)*change);
		else
			unsetenv(*change);
	}
	if (program->prepare)
		program->prepare(program->context);
	/* Last, because a change of user clears it. */
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	execvp(program->arguments[0], (char *const *)program->arguments);
	fprintf(stderr, "cannot run %s: %s\n", program->arguments[0], strerror(errno));
	_exit(127);
}

void program_start(struct program *program)
{
	program->output_file = open_capture();
	program->errors_file = open_capture();
	program->deadline = clock_now() + (program->time_limit ?: DEFAULT_TIME_LIMIT);
	program->ended = false;
	fflush(NULL);
	program->pid = fork();
	if (program->pid < 0)
		test_abandon(__FILE__, __LINE__, "fork() >= 0");
	if (program->pid == 0)
		become(program);
	/* In both processes, so that the group exists whichever runs first. */
	setpgid(program->pid, program->pid);
}

static void kill_group(struct program *program)
{
	kill(-program->pid, SIGKILL);
	kill(program->pid, SIGKILL);
	waitpid(program->pid, NULL, 0);
	program->ended = true;
}

static bool still_runs(struct program *program)
{
	int status;

	if (program->ended)
		return false;
	if (waitpid(program->pid, &status, WNOHANG) == program->pid) {
		program->status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
		program->ended = true;
	} else if (clock_now() >= program->deadline) {
		printf("  process %d reached its time limit\n", program->pid);
		program->status = PROGRAM_TIMED_OUT;
		kill_group(program);
	}
	return !program->ended;
}

static void rest(void)
{
	const struct timespec interval = clock_timespec(POLL_INTERVAL);

	nanosleep(&interval, NULL);
}

bool program_poll(struct program *program)
{
	bool runs = still_runs(program);

	read_capture(program->output_file, &program->output);
	read_capture(program->errors_file, &program->errors);
	return runs;
}

bool program_await(struct program *program, const char *text)
{
	for (;; rest()) {
		bool runs = program_poll(program);

		if (strstr(program->output, text) || strstr(program->errors, text))
			return true;
		if (!runs)
			return false;
	}
}

int program_wait(struct program *program)
{
	while (still_runs(program))
		rest();
	program_poll(program);
	return program->status;
}

int program_run(struct program *program)
{
	program_start(program);
	return program_wait(program);
}

void program_free(struct program *program)
{
	if (program->pid <= 0)
		return;
	if (!program->ended)
		kill_group(program);
	close(program->output_file);
	close(program->errors_file);
	free(program->output);
	free(program->errors);
	program->output = program->errors = NULL;
	program->pid = 0;
}
