// A stand-in for NVIDIA's Sanitizer library and for the driver, on host memory. traced_program.py drives it.
#include <cstdint>
#include <cstdlib>
#include <cstring>

using Callback = void (*)(void*, uint32_t, uint32_t, const void*);
static Callback callback;
static bool enabled[16][1024];

extern "C" {
void* launch_log;
int patched_modules, live_buffers, kernel_fault;
size_t free_memory = SIZE_MAX;

void fire(uint32_t domain, uint32_t id, const void* data) {
    if (callback && enabled[domain][id]) callback(nullptr, domain, id, data);
}

int sanitizerSubscribe(void**, Callback function, void*) {
    callback = function;
    return getenv("STAND_IN_OLD_DRIVER") ? 12 : 0;
}
int sanitizerGetResultString(int result, const char** text) {
    *text = result == 12 ? "SANITIZER_ERROR_NOT_COMPATIBLE" : "SANITIZER_ERROR_UNKNOWN";
    return 0;
}
int sanitizerEnableCallback(uint32_t on, void*, uint32_t domain, uint32_t id) { return enabled[domain][id] = on, 0; }
int sanitizerEnableAllDomains(uint32_t on, void*) { return memset(enabled, on, sizeof enabled), 0; }
int sanitizerAddPatches(const char* image, void*) { return memcmp(image, "\177ELF", 4) != 0; }
int sanitizerPatchInstructions(int, void*, const char*) { return 0; }
int sanitizerPatchModule(void*) { return patched_modules++, 0; }
int sanitizerSetLaunchCallbackData(void*, void*, void*, void* log) { return launch_log = log, 0; }
int sanitizerGetFunctionPcAndSize(void*, const char*, uint64_t* pc, uint64_t* size) { return *pc = *size = 0, 0; }
int sanitizerAllocHost(void*, void** address, size_t size) { return *address = malloc(size), 0; }
int sanitizerAlloc(void*, void** address, size_t size) {
    return size > free_memory ? 7 : (live_buffers++, *address = malloc(size), 0);
}
int sanitizerFree(void*, void* address) { return live_buffers--, free(address), 0; }
int sanitizerStreamSynchronize(void*) { return kernel_fault ? 999 : 0; }
int sanitizerMemcpyHostToDeviceAsync(void* to, void* from, size_t size, void*) { return memcpy(to, from, size), 0; }
int sanitizerMemcpyDeviceToHost(void* to, void* from, size_t size, void*) { return memcpy(to, from, size), 0; }

int cuDeviceGetName(char* name, int, int) { return strcpy(name, "Stand-in"), 0; }
int cuDeviceGetUuid_v2(void*, int) { return 0; }
int cuDeviceGetAttribute(int* value, int attribute, int) {
    const int values[][2] = {{75, 9}, {76, 0}, {39, 2048}, {81, 233472}, {82, 65536}, {106, 32}, {111, 1024}};
    for (auto& pair : values)
        if (pair[0] == attribute) return *value = pair[1], 0;
    return 1;
}
}
