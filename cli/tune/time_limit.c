#include "tune/time_limit.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "output/text.h"
#include "package/services.h"

static void set_alarm(void (*handler)(int), double seconds)
{
    sigset_t alarm_only;
    sigemptyset(&alarm_only);
    sigaddset(&alarm_only, SIGALRM);
    sigprocmask(SIG_UNBLOCK, &alarm_only, NULL);
    signal(SIGALRM, handler);
    int64_t micro = seconds > 1e-3 ? (int64_t)(seconds * 1e6) : 1000; /* 0 would mean never */
    const struct itimerval timer = {
        .it_value = {.tv_sec = micro / 1000000, .tv_usec = (suseconds_t)(micro % 1000000)}};
    setitimer(ITIMER_REAL, &timer, NULL);
}

static void require(bool succeeded)
{
    if (!succeeded)
        CLI_FAIL("cannot run a trial: %s", strerror(errno));
}

static bool ends_in_time(pid_t child)
{
    int status = 0;
    while (waitpid(child, &status, 0) < 0)
        require(errno == EINTR);
    if (WIFSIGNALED(status) && WTERMSIG(status) != SIGALRM)
        CLI_FAIL("a trial was ended by signal %d; if memory ran out, lower --memory",
                 WTERMSIG(status));
    if (WIFEXITED(status) && WEXITSTATUS(status) != CLI_SUCCESS)
        cli_finish(CLI_FAILURE); /* it has complained */
    return WIFEXITED(status);
}

bool cli_run_limited(void (*task)(void *state), void *state, size_t size, double seconds)
{
    void *shared = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    require(shared != MAP_FAILED);
    memcpy(shared, state, size);
    signal(SIGCHLD, SIG_DFL); /* if it came ignored, there would be no status to wait for */
    pid_t child = cli_fork();
    require(child >= 0);
    if (child == 0) {
        set_alarm(SIG_DFL, seconds);
        task(shared);
        _exit(CLI_SUCCESS);
    }
    bool in_time = ends_in_time(child);
    memcpy(state, shared, size);
    munmap(shared, size);
    return in_time;
}

static void give_up(int signal_number)
{
    static const char message[] = "annfeed: the disk did not answer in time; tune on fewer of the "
                                  "paths, or allow more --seconds\n";
    (void)signal_number;
    (void)!write(STDERR_FILENO, message, sizeof message - 1);
    _exit(CLI_FAILURE);
}

void cli_give_up_after(double seconds)
{
    set_alarm(give_up, seconds);
}
