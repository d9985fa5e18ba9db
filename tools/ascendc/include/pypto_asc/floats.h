// Scalars of the narrow float types, which not every C++ compiler has.
// Each is passed to a native function as the integer that it holds would be.
#pragma once
#include <stdint.h>

namespace pypto_asc {

template <int fraction_bits>
struct Float16 {
    uint16_t bits;

    Float16() = default;

    template <class Number, class = decltype(Number() * 1.0)>
    constexpr Float16(Number value) : bits(rounded(static_cast<double>(value))) {}

    constexpr operator float() const {
        int field = (bits & infinity) >> fraction_bits, fraction = bits & (unit - 1);
        float magnitude = fraction ? __builtin_nanf("") : __builtin_inff();
        if ((bits & infinity) != infinity) {
            magnitude = field ? (unit + fraction) * spacing(field) : fraction * spacing(1);
        }
        return bits & sign ? -magnitude : magnitude;
    }

    constexpr Float16 operator-() const {
        Float16 negated = *this;
        negated.bits ^= sign;
        return negated;
    }

    constexpr Float16& operator+=(double other) { return *this = float(*this) + other; }
    constexpr Float16& operator-=(double other) { return *this = float(*this) - other; }
    constexpr Float16& operator*=(double other) { return *this = float(*this) * other; }
    constexpr Float16& operator/=(double other) { return *this = float(*this) / other; }

private:
    static constexpr int sign = 0x8000, unit = 1 << fraction_bits, infinity = sign - unit;
    static constexpr int bias = infinity >> fraction_bits >> 1;

    // The distance between neighbours whose exponent field is `field`.
    static constexpr double spacing(int field) {
        return __builtin_bit_cast(double, uint64_t(1023 + field - bias - fraction_bits) << 52);
    }

    // To nearest, and a tie to even. A carry out of the fraction is the next exponent.
    static constexpr uint16_t rounded(double value) {
        uint64_t wide = __builtin_bit_cast(uint64_t, value);
        int negative = wide >> 63 ? sign : 0, field = int(wide >> 52 & 0x7FF) - 1023 + bias;
        if (value != value) return negative | infinity | unit >> 1;
        if (field > 2 * bias) return negative | infinity;
        if (field < 1) field = 1;
        double steps = (negative ? -value : value) / spacing(field);
        int whole = int(steps);
        whole += steps - whole > 0.5 || (steps - whole == 0.5 && whole % 2);
        return negative | (((field - 1) << fraction_bits) + whole);
    }
};

template <int n> constexpr Float16<n> operator+(Float16<n> a, Float16<n> b) { return a += b; }
template <int n> constexpr Float16<n> operator-(Float16<n> a, Float16<n> b) { return a -= b; }
template <int n> constexpr Float16<n> operator*(Float16<n> a, Float16<n> b) { return a *= b; }
template <int n> constexpr Float16<n> operator/(Float16<n> a, Float16<n> b) { return a /= b; }

}  // namespace pypto_asc

using half = pypto_asc::Float16<10>;
using bfloat16_t = pypto_asc::Float16<7>;

// These can be moved, but not converted.
class fp8_e4m3fn_t { uint8_t bits; };
class fp8_e5m2_t { uint8_t bits; };
class fp8_e8m0_t { uint8_t bits; };
class hifloat8_t { uint8_t bits; };
