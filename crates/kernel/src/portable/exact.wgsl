// The operations of portable arithmetic that have one right answer: that of IEEE 754, with subnormals as zero.
//
// The device is relied on only to compare numbers, and to add and multiply with rounding to nearest. Everything else is
// done on integers, or corrected on them. A NaN may have any bits here, and no result depends on which: `p_settle` gives
// it one form.
//
// `piece.zero` is a zero that the compiler cannot know. `FLUSHES` says that the device treats subnormals as these rules
// do, so that only the fusing, reordering and folding of operations need be kept from it.

const P_SIGN = 0x80000000u;
const P_INFINITY = 0x7f800000u;
const P_NAN = 0x7fc00000u;
const P_UNIT = 0x00800000u;

fn p_bits(x: f32) -> u32 {
  let bits = bitcast<u32>(x);
  return select(bits, bits & P_SIGN, (bits & P_INFINITY) == 0u);
}

fn p_size(x: f32) -> u32 { return p_bits(x) & ~P_SIGN; }
fn p_sign_bit(x: f32) -> u32 { return bitcast<u32>(x) & P_SIGN; }
fn p_float(bits: u32) -> f32 { return bitcast<f32>(bits | piece.zero); }
fn p_is_nan(x: f32) -> bool { return (bitcast<u32>(x) & ~P_SIGN) > P_INFINITY; }
fn p_nan_if(is_nan: bool, x: f32) -> f32 { return p_float(select(bitcast<u32>(x), P_NAN, is_nan)); }
fn p_settle(x: f32) -> f32 { return p_nan_if(p_is_nan(x), x); }
fn p_pick(is_first: bool, first: f32, second: f32) -> f32 {
  return p_float(select(bitcast<u32>(second), bitcast<u32>(first), is_first));
}

// The exponent as it is stored, and the 24 bits of the significand.
fn p_exponent(x: f32) -> i32 { return i32((bitcast<u32>(x) >> 23u) & 0xffu); }
fn p_significand(x: f32) -> u32 { return (bitcast<u32>(x) & (P_UNIT - 1u)) | P_UNIT; }

// The bits of a positive number with that exponent and significand, which may have been rounded up to 2^24.
fn p_assemble(exponent: i32, significand: u32) -> u32 {
  let bits = (u32(clamp(exponent, 1, 255) - 1) << 23u) + significand;
  return select(min(bits, P_INFINITY), 0u, exponent < 1);
}

fn p_operand(x: f32) -> f32 {
  if FLUSHES { return p_float(bitcast<u32>(x)); }
  return p_float(p_bits(x));
}

fn p_add(a: f32, b: f32) -> f32 {
  let sum = p_operand(a) + p_operand(b);
  if FLUSHES { return sum; }
  return p_float(p_bits(sum));
}

// A product is flushed if it is below the least normal number once it is rounded to 24 bits. Devices differ on those
// that round up to that number, and twice the product tells.
fn p_mul(a: f32, b: f32) -> f32 {
  let product = p_operand(a) * p_operand(b);
  if FLUSHES { return product; }
  let twice = p_operand(p_operand(a) + p_operand(a)) * p_operand(b);
  let is_normal = p_size(twice) >= 2u * P_UNIT && p_size(b) != 0u;
  let small = (p_sign_bit(a) ^ p_sign_bit(b)) | select(0u, P_UNIT, is_normal);
  return p_float(select(bitcast<u32>(product), small, p_size(product) <= P_UNIT));
}

fn p_sub(a: f32, b: f32) -> f32 { return p_add(a, bitcast<f32>(bitcast<u32>(b) ^ P_SIGN)); }
fn p_fma(a: f32, b: f32, c: f32) -> f32 { return p_add(p_mul(a, b), c); }
fn p_neg(x: f32) -> f32 { return p_float(p_bits(x) ^ P_SIGN); }
fn p_abs(x: f32) -> f32 { return p_float(p_size(x)); }
fn p_with_sign(size: f32, of_this: f32) -> f32 { return p_float(p_size(size) | p_sign_bit(of_this)); }

// A compiler may turn a test round as if there were no NaNs.
fn p_are_numbers(a: f32, b: f32) -> bool { return !(p_is_nan(a) | p_is_nan(b)); }
fn p_eq(a: f32, b: f32) -> bool { return (p_operand(a) == p_operand(b)) & p_are_numbers(a, b); }
fn p_lt(a: f32, b: f32) -> bool { return (p_operand(a) < p_operand(b)) & p_are_numbers(a, b); }
fn p_le(a: f32, b: f32) -> bool { return (p_operand(a) <= p_operand(b)) & p_are_numbers(a, b); }
fn p_ne(a: f32, b: f32) -> bool { return !p_eq(a, b); }
fn p_gt(a: f32, b: f32) -> bool { return p_lt(b, a); }
fn p_ge(a: f32, b: f32) -> bool { return p_le(b, a); }

fn p_min(a: f32, b: f32) -> f32 { return p_float(select(p_bits(a), p_bits(b), p_lt(b, a) | p_is_nan(a))); }
fn p_max(a: f32, b: f32) -> f32 { return p_float(select(p_bits(a), p_bits(b), p_lt(a, b) | p_is_nan(a))); }
fn p_clamp(x: f32, low: f32, high: f32) -> f32 { return p_min(p_max(x, low), high); }
fn p_saturate(x: f32) -> f32 { return p_clamp(x, 0.0, 1.0); }
fn p_step(edge: f32, x: f32) -> f32 { return p_pick(p_le(edge, x), 1.0, 0.0); }
fn p_sign(x: f32) -> f32 { return p_nan_if(p_is_nan(x), p_pick(p_size(x) == 0u, 0.0, p_with_sign(1.0, x))); }

fn p_trunc(x: f32) -> f32 {
  let power = p_exponent(x) - 127;
  let fraction = select((P_UNIT - 1u) >> u32(clamp(power, 0, 23)), ~P_SIGN, power < 0);
  return p_float(bitcast<u32>(x) & ~fraction);
}

fn p_floor(x: f32) -> f32 {
  let whole = p_trunc(x);
  return p_pick(p_lt(x, whole), p_add(whole, -1.0), whole);
}

fn p_ceil(x: f32) -> f32 { return p_neg(p_floor(p_neg(x))); }
fn p_fract(x: f32) -> f32 { return p_sub(x, p_floor(x)); }
fn p_modf_fract(x: f32) -> f32 { return p_sub(x, p_trunc(x)); }

// From 2^23 on there is no room for a fraction, so adding that rounds to even.
fn p_round(x: f32) -> f32 {
  return p_pick(p_exponent(x) >= 150, x, p_with_sign(p_add(p_add(p_abs(x), 0x1p23f), -0x1p23f), x));
}

fn p_is_ordinary(x: f32) -> bool { return p_is_positive(bitcast<u32>(x) & ~P_SIGN); }

// Whether these are the bits of a number above zero that is neither subnormal nor infinite.
fn p_is_positive(bits: u32) -> bool { return bits - P_UNIT < P_INFINITY - P_UNIT; }

fn p_ldexp(x: f32, power: i32) -> f32 {
  let scaled = p_assemble(p_exponent(x) + clamp(power, -512, 512), p_significand(x)) | p_sign_bit(x);
  return p_float(select(p_bits(x), scaled, p_is_ordinary(x)));
}

fn p_frexp_exp(x: f32) -> i32 { return select(0, p_exponent(x) - 126, p_is_ordinary(x)); }
fn p_frexp_fract(x: f32) -> f32 { return p_ldexp(x, -p_frexp_exp(x)); }

// Each half is exact as a float, so the only rounding is that of the sum.
fn p_from_u32(n: u32) -> f32 { return p_fma(f32(n >> 16u), 65536.0, f32(n & 0xffffu)); }
fn p_from_i32(n: i32) -> f32 { return p_fma(f32(n >> 16u), 65536.0, f32(n & 0xffff)); }

// The whole part of a size below 2^32.
fn p_whole(x: f32) -> u32 {
  let power = p_exponent(x) - 127;
  return select((p_significand(x) << 8u) >> u32(31 - clamp(power, 0, 31)), 0u, power < 0);
}

// WGSL clamps to the largest integers that a float can hold.
fn p_to_u32(x: f32) -> u32 { return p_whole(p_clamp(x, 0.0, 4294967040.0)); }
fn p_to_i32(x: f32) -> i32 {
  let size = p_whole(p_clamp(x, -2147483648.0, 2147483520.0));
  return select(i32(select(size, 0u - size, p_sign_bit(x) != 0u)), 0, p_is_nan(x));
}
fn p_to_bool(x: f32) -> bool { return p_size(x) != 0u; }

// A significand as a number from 1 to 2, or twice that.
fn p_mantissa(x: f32, is_doubled: bool) -> f32 { return bitcast<f32>(p_significand(x) + select(126u << 23u, 127u << 23u, is_doubled)); }

// The significand, give or take a few units, of a number that should be from 1 to 2.
fn p_guess(near: f32) -> u32 { return bitcast<u32>(near) - (126u << 23u); }

// The whole number below `rest` times `scale`, or the one above if that is within an eighth. A GPU adds many times faster
// than it converts to integers, and this sum has room for only two bits of a fraction.
fn p_steps(rest: u32, scale: f32) -> u32 {
  return u32((bitcast<i32>(f32(i32(rest)) * scale + 0x1.8p21f) - bitcast<i32>(0x1.8p21f)) >> 2u);
}

// The device's own quotient is a few units off. What it leaves over is exact modulo 2^32, and small, so it corrects that.
fn p_div(a: f32, b: f32) -> f32 {
  let bottom = p_significand(b);
  let is_less = p_significand(a) < bottom;
  let top = p_significand(a) << (23u + u32(is_less));
  let inverse = 1.0 / p_mantissa(b, false);
  var quotient = p_guess(p_mantissa(a, is_less) * inverse);
  quotient += p_steps(top - quotient * bottom, inverse * 0x1p-23f);
  quotient += u32(2 * i32(top - quotient * bottom) > i32(bottom));

  var bits = p_assemble(p_exponent(a) - p_exponent(b) + 127 - i32(is_less), quotient);
  let is_zero = p_size(a) == 0u || p_size(b) == P_INFINITY;
  let is_infinite = p_size(b) == 0u || p_size(a) == P_INFINITY;
  bits = select(select(bits, 0u, is_zero), P_INFINITY, is_infinite) | (p_sign_bit(a) ^ p_sign_bit(b));
  return p_float(select(bits, P_NAN, (is_zero & is_infinite) | !p_are_numbers(a, b)));
}

// Corrected as a quotient is.
fn p_sqrt(x: f32) -> f32 {
  let is_doubled = (bitcast<u32>(x) & P_UNIT) == 0u;
  let square = p_significand(x) << (23u + u32(is_doubled));
  let inverse = inverseSqrt(p_mantissa(x, is_doubled));
  var root = p_guess(p_mantissa(x, is_doubled) * inverse);
  root += p_steps(square - root * root, inverse * 0x1p-24f);
  root += u32(i32(square - root * root) > i32(root));
  let bits = (((bitcast<u32>(x) + (125u << 23u)) >> 1u) & P_INFINITY) + root;
  return p_float(select(select(p_bits(x), P_NAN, p_bits(x) > P_SIGN), bits, p_is_positive(bitcast<u32>(x))));
}

// Rounds to nearest even, as IEEE 754's half does.
fn p_to_half(x: f32) -> u32 {
  let power = p_exponent(x) - 127;
  let dropped = u32(clamp(-1 - power, 13, 25));
  let significand = p_significand(x);
  let rounded = (significand + (1u << (dropped - 1u)) - 1u + ((significand >> dropped) & 1u)) >> dropped;
  let size = min((u32(max(power + 14, 0)) << 10u) + rounded, 0x7c00u);
  return select(size | (p_sign_bit(x) >> 16u), 0x7e00u, p_is_nan(x));
}

fn p_from_half(half: u32) -> f32 {
  let size = half & 0x7fffu;
  let normal = (size << 13u) + select(112u << 23u, 224u << 23u, size >= 0x7c00u);
  let subnormal = bitcast<u32>(p_mul(f32(size), 0x1p-24f));
  return p_float(select(normal, subnormal, size < 0x400u) | ((half & 0x8000u) << 16u));
}

fn p_quantize_to_f16(x: f32) -> f32 { return p_from_half(p_to_half(x)); }

// Normalised integers with `most` steps.
fn p_to_unorm(x: f32, most: f32) -> u32 { return p_to_u32(p_fma(p_saturate(x), most, 0.5)); }
fn p_to_snorm(x: f32, most: f32) -> u32 { return u32(p_to_i32(p_floor(p_fma(p_clamp(x, -1.0, 1.0), most, 0.5)))); }
fn p_from_unorm(steps: u32, most: f32) -> f32 { return p_div(f32(steps), most); }
fn p_from_snorm(steps: i32, most: f32) -> f32 { return p_max(p_div(f32(steps), most), -1.0); }

// Texels. A device's own conversions are near enough to tell which step is meant.
fn p_unorm_texel(x: f32) -> f32 { return p_from_unorm(p_to_unorm(x, 255.0), 255.0); }
fn p_snorm_texel(x: f32) -> f32 { return p_from_snorm(i32(p_to_snorm(x, 127.0)), 127.0); }
fn p_float_texel(x: f32) -> f32 { return p_float(p_bits(x)); }
fn p_half_texel(x: f32) -> f32 {
  let half = p_quantize_to_f16(x);
  return p_pick(p_lt(p_abs(half), 0x1p-14f), p_with_sign(0.0, x), half);
}
