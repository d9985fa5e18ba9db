// The vendor's reference names this header for the histogram calls.
#pragma once
#include <c_api/asc_simd.h>
