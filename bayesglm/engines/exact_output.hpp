// Appended to each model's C++. With sig_figs=18, CmdStan then writes a number as the 16
// hexadecimal digits of its bits. That is exact, and far quicker to write and to read than
// decimals. Messages keep their decimals.
#include <algorithm>
#include <cstdint>
#include <cstring>
#include <locale>

namespace bayesglm {

struct exact_output : std::num_put<char> {
  using std::num_put<char>::do_put;

  iter_type do_put(iter_type out, std::ios_base& stream, char fill, double value) const override {
    if (stream.precision() != 18) return std::num_put<char>::do_put(out, stream, fill, value);
    std::uint64_t bits;
    std::memcpy(&bits, &value, sizeof bits);
    char digits[16];
    for (int k = 15; k >= 0; --k, bits >>= 4) digits[k] = "0123456789abcdef"[bits & 15];
    return std::copy(digits, digits + 16, out);
  }
};

const std::locale previous
    = std::locale::global(std::locale(std::locale::classic(), new exact_output));

}  // namespace bayesglm
