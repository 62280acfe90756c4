// Starts the process that loads the driver, and watches it, so that it ends with the connection whatever it is doing.
#include "runner.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

// The client blames a kernel for GAVE_UP or a signal, and the connection for any other status.
enum { GAVE_UP = 70, LINK_LOST = 255 };

static volatile sig_atomic_t caught;

static void note(int number) { caught = number; }

static _Noreturn void give_up(const char *what) {
    fprintf(stderr, "the runner cannot %s: %s\n", what, strerror(errno));
    _exit(GAVE_UP);
}

static void confine(const char *folder) {
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){MAX_PAYLOAD, MAX_PAYLOAD});
    FILE *score = fopen("/proc/self/oom_score_adj", "w");  // adb's children would otherwise outlive the user's apps
    if (score) {
        fputs("1000", score);
        fclose(score);
    }
    if (chdir(folder)) give_up("enter its folder");
    setenv("HOME", folder, 1);
    setenv("TMPDIR", folder, 1);
}

static _Noreturn void work(const char *folder, pid_t watcher) {
    setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != watcher) _exit(LINK_LOST);
    confine(folder);
    // The protocol leaves the standard streams, so neither a kernel's printf nor a driver's chatter can reach it.
    int requests = fcntl(0, F_DUPFD_CLOEXEC, 3), replies = fcntl(1, F_DUPFD_CLOEXEC, 3);
    int nowhere = open("/dev/null", O_RDWR);
    if (requests < 0 || replies < 0 || dup2(nowhere, 0) < 0 || dup2(nowhere, 1) < 0) give_up("take its streams");
    _exit(serve(requests, replies) ? 0 : GAVE_UP);  // without a driver's exit handlers, which could hang
}

// Waits for the worker to end, the client to hang up, or a signal. Gives the exit status as a shell would.
static int watch(pid_t worker, const sigset_t *unblocked) {
    struct pollfd client = {0, POLLRDHUP, 0};
    while (!caught && ppoll(&client, 1, NULL, unblocked) <= 0) {}
    kill(-worker, SIGKILL);
    kill(worker, SIGKILL);
    int status = 0;
    waitpid(worker, &status, 0);
    if (caught != SIGCHLD) return LINK_LOST;
    if (WIFEXITED(status)) return WEXITSTATUS(status) ? GAVE_UP : 0;
    if (WTERMSIG(status) != SIGALRM) return 128 + WTERMSIG(status);
    fputs("the runner heard nothing for an hour, and ended\n", stderr);
    return LINK_LOST;
}

int main(int count, char **arguments) {
    if (count == 2 && !strcmp(arguments[1], "--version")) return puts(RUNNER_VERSION) < 0;
    static const int endings[] = {SIGCHLD, SIGHUP, SIGINT, SIGTERM};
    sigset_t blocked, unblocked;
    sigemptyset(&blocked);
    for (size_t i = 0; i < COUNT(endings); i++) sigaddset(&blocked, endings[i]);
    sigprocmask(SIG_BLOCK, &blocked, &unblocked);
    signal(SIGCHLD, SIG_DFL);

    char folder[PATH_MAX];
    const char *temporary = getenv("TMPDIR");
    snprintf(folder, sizeof folder, "%s/modelblaster-XXXXXX", temporary ? temporary : "/data/local/tmp");
    if (!mkdtemp(folder)) give_up("make a folder");
    pid_t watcher = getpid(), worker = fork();
    if (worker < 0) give_up("start a process");
    if (!worker) {
        sigprocmask(SIG_SETMASK, &unblocked, NULL);
        work(folder, watcher);
    }
    for (size_t i = 0; i < COUNT(endings); i++) {
        sigaction(endings[i], &(struct sigaction){.sa_handler = note, .sa_flags = SA_NOCLDSTOP}, NULL);
        sigdelset(&unblocked, endings[i]);
    }
    signal(SIGPIPE, SIG_IGN);
    int status = watch(worker, &unblocked);
    remove_tree(folder);
    return status;
}
