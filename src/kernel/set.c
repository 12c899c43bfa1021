/* Chooses between the portable and the AVX2 kernels. */
#include <stdlib.h>
#include <string.h>

#include "kernel/kernel.h"

static bool using_avx2;

#ifdef __x86_64__
#include <cpuid.h>

/* Older compilers cannot ask for it by name. */
static bool has_f16c(void)
{
    unsigned a, b, features = 0, d;
    return __get_cpuid(1, &a, &b, &features, &d) && features & bit_F16C;
}
#endif

static bool cpu_has_avx2(void)
{
#ifdef __x86_64__
    __builtin_cpu_init();
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2") &&
           __builtin_cpu_supports("sse4.2") && __builtin_cpu_supports("pclmul") && has_f16c();
#else
    return false;
#endif
}

/* At load time, since getenv on a worker would race with the host program's setenv. */
__attribute__((constructor)) static void choose_kernels(void)
{
    const char *wanted = getenv("ANNFEED_KERNELS");
    using_avx2 = cpu_has_avx2() && !(wanted && strcmp(wanted, "portable") == 0);
}

bool af_use_kernels(const char *name)
{
    bool avx2 = strcmp(name, "avx2") == 0;
    if (avx2 ? !cpu_has_avx2() : strcmp(name, "portable") != 0)
        return false;
    using_avx2 = avx2;
    return true;
}

bool af_using_avx2(void)
{
    return using_avx2;
}

const char *annfeed_kernels(void)
{
    return using_avx2 ? "avx2" : "portable";
}
