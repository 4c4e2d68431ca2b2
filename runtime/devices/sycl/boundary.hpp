// No exception may reach ctypes: an exported function returns null, or what went wrong.

#include <cstdint>
#include <exception>
#include <string>

template <typename Work>
static const char* guarded(Work work) noexcept
{
    static thread_local std::string message;
    try {
        work();
        return nullptr;
    } catch (const std::exception& error) {
        message = error.what();
        return message.c_str();
    } catch (...) {
        return "an unknown exception";
    }
}

#define EXPORTED extern "C" const char*
