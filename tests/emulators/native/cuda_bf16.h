#include "cuda_fp16.h"
using namespace ::emulator::bf16;
