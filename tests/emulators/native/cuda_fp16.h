// Each text of a batch includes this in a namespace of its own.
using namespace ::emulator::fp16;
