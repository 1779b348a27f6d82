// The functions of portable arithmetic that only come near the true value. Each is built from the exact operations: it
// brings its argument into a small range, and sums a short polynomial there. None has a loop.

const P_PI = 3.141592653589793;
const P_LN2 = 0.6931471805599453;
const P_LOG2E = 1.4426950408889634;
// The first has 15 bits, so that its product with any exponent is exact.
const P_LN2_HIGH = 0x1.62e4p-1;
const P_LN2_LOW = P_LN2 - P_LN2_HIGH;

fn p_rem(a: f32, b: f32) -> f32 { return p_sub(a, p_mul(b, p_trunc(p_div(a, b)))); }
fn p_mix(a: f32, b: f32, t: f32) -> f32 { return p_fma(a, p_sub(1.0, t), p_mul(b, t)); }
fn p_degrees(x: f32) -> f32 { return p_mul(x, 180.0 / P_PI); }
fn p_radians(x: f32) -> f32 { return p_mul(x, P_PI / 180.0); }

fn p_smoothstep(low: f32, high: f32, x: f32) -> f32 {
  let t = p_saturate(p_div(p_sub(x, low), p_sub(high, low)));
  return p_mul(p_mul(t, t), p_fma(-2.0, t, 3.0));
}

// Halving the bits halves the exponent, which is within 4%. One step of the third order and one of the second follow.
fn p_inverse_sqrt(x: f32) -> f32 {
  let rough = bitcast<f32>(0x5f378000u - (bitcast<u32>(x) >> 1u));
  let error = p_sub(1.0, p_mul(p_mul(x, rough), rough));
  let near = p_fma(p_mul(rough, error), p_fma(error, 0.375, 0.5), rough);
  let usual = p_fma(p_mul(0.5, near), p_sub(1.0, p_mul(p_mul(x, near), near)), near);
  let other = select(select(P_NAN, 0u, bitcast<u32>(x) == P_INFINITY), p_bits(x) | P_INFINITY, p_size(x) == 0u);
  return p_float(select(other, bitcast<u32>(usual), p_is_positive(bitcast<u32>(x))));
}

// Adding this to a number below 2^22 rounds it to a whole one, which the sum's last bits hold.
const P_ROUNDER = 0x1.8p23f;

struct PWhole { value: f32, integer: i32 }

fn p_nearest(x: f32) -> PWhole {
  let sum = p_add(x, P_ROUNDER);
  return PWhole(p_sub(sum, P_ROUNDER), bitcast<i32>(sum) - bitcast<i32>(P_ROUNDER));
}

// No larger than `most` either way, unless it is a NaN.
fn p_bound(x: f32, most: f32) -> f32 {
  let is_over = (bitcast<u32>(x) & ~P_SIGN) - bitcast<u32>(most) <= P_INFINITY - bitcast<u32>(most);
  return p_pick(is_over, p_with_sign(most, x), x);
}

// x 2^power, for x near 1 and a power of up to 250 either way.
fn p_scale(x: f32, power: i32) -> f32 {
  let half = power >> 1u;
  return p_mul(p_mul(x, bitcast<f32>((half + 127) << 23u)), bitcast<f32>((power - half + 127) << 23u));
}

// c.x + c.y z + c.z z^2 + c.w z^3
fn p_cubic(z: f32, c: vec4f) -> f32 { return p_fma(p_fma(p_fma(c.w, z, c.z), z, c.y), z, c.x); }

// exp(r) - 1, for r up to half of ln 2 either way.
fn p_expm1_near(r: f32) -> f32 {
  let tail = p_cubic(r, vec4(1.0 / 24.0, 1.0 / 120.0, 1.0 / 720.0, 1.0 / 5040.0));
  return p_fma(p_mul(r, r), p_fma(p_fma(tail, r, 1.0 / 6.0), r, 0.5), r);
}

// exp(x) as 2^power times (1 + rest).
struct PGrowth { power: i32, rest: f32 }

fn p_exp_parts(x: f32) -> PGrowth {
  let bounded = p_bound(x, 150.0);
  let power = p_nearest(p_mul(bounded, P_LOG2E));
  return PGrowth(power.integer, p_expm1_near(p_fma(power.value, -P_LN2_LOW, p_fma(power.value, -P_LN2_HIGH, bounded))));
}

// exp(x) 2^power
fn p_scaled_exp(x: f32, power: i32) -> f32 {
  let parts = p_exp_parts(x);
  return p_scale(p_add(1.0, parts.rest), parts.power + power);
}

fn p_exp(x: f32) -> f32 { return p_scaled_exp(x, 0); }

// For x from 0 to 80.
fn p_expm1(x: f32) -> f32 {
  let parts = p_exp_parts(x);
  let scale = p_scale(1.0, parts.power);
  return p_fma(scale, parts.rest, p_add(scale, -1.0));
}

// 2^(high + low), where `high` may be too large to be added to `low` without loss.
fn p_exp2_of_sum(high: f32, low: f32) -> f32 {
  let sum = p_add(high, low);
  let power = p_nearest(p_bound(sum, 200.0));
  let rest = p_pick(p_gt(p_abs(sum), 200.0), 0.0, p_add(p_sub(high, power.value), low));
  return p_scale(p_add(1.0, p_expm1_near(p_mul(rest, P_LN2))), power.integer);
}

fn p_exp2(x: f32) -> f32 { return p_exp2_of_sum(x, 0.0); }

// The size of x as 2^.x times exp(.y), with exp(.y) within the root of two of one.
// The polynomial meets (log(1 + f) - f + f^2 / 2) / f^3 at the nine Chebyshev points of that range.
fn p_log_parts(x: f32) -> vec2f {
  let size = bitcast<i32>(x) & 0x7fffffff;
  let power = (size - 0x3f3504f4) >> 23u;
  let f = p_add(bitcast<f32>(size - (power << 23u)), -1.0);
  var tail = p_cubic(f, vec4(-0.124256872, 0.116854198, -0.114797339, 0.0697161183));
  tail = p_cubic(f, vec4(0.200007156, -0.166678026, 0.142490581, tail));
  tail = p_cubic(f, vec4(-0.5, 0.333333313, -0.24999997, tail));
  return vec2(f32(power), p_fma(p_mul(f, f), tail, f));
}

// `usual` is the logarithm that x has if it is positive and finite.
fn p_any_log(x: f32, usual: f32) -> f32 {
  let other = select(select(P_NAN, P_INFINITY, bitcast<u32>(x) == P_INFINITY), P_INFINITY | P_SIGN, p_size(x) == 0u);
  return p_float(select(other, bitcast<u32>(usual), p_is_positive(bitcast<u32>(x))));
}

fn p_log(x: f32) -> f32 {
  let parts = p_log_parts(x);
  return p_any_log(x, p_fma(parts.x, P_LN2_HIGH, p_fma(parts.x, P_LN2_LOW, parts.y)));
}

fn p_log2(x: f32) -> f32 {
  let parts = p_log_parts(x);
  return p_any_log(x, p_fma(parts.y, P_LOG2E, parts.x));
}

// log(1 + x), with what the sum rounded away put back.
fn p_log1p(x: f32) -> f32 {
  let sum = p_add(1.0, x);
  return p_add(p_log(sum), p_pick(p_is_ordinary(sum), p_div(p_sub(x, p_add(sum, -1.0)), sum), 0.0));
}

// WGSL leaves a negative base open. Here it has a power where the exponent is whole, as in C.
fn p_pow(x: f32, y: f32) -> f32 {
  // These are nearly always constants, and then the tests cost nothing.
  let square = p_mul(x, x);
  if bitcast<u32>(y) == bitcast<u32>(2.0f) { return square; }
  if bitcast<u32>(y) == bitcast<u32>(3.0f) { return p_mul(square, x); }
  if bitcast<u32>(y) == bitcast<u32>(4.0f) { return p_mul(square, square); }
  if bitcast<u32>(y) == bitcast<u32>(5.0f) { return p_mul(p_mul(square, square), x); }

  let parts = p_log_parts(x);
  let bounded = p_bound(y, 0x1p64f);
  let head = p_float(bitcast<u32>(bounded) & 0xfffff000u);
  let low = p_fma(p_sub(bounded, head), parts.x, p_mul(bounded, p_mul(parts.y, P_LOG2E)));
  let is_infinite = (p_size(x) == 0u) == p_lt(y, 0.0);
  let size = p_pick(p_is_ordinary(x), p_exp2_of_sum(p_mul(head, parts.x), low), p_float(select(0u, P_INFINITY, is_infinite)));

  let is_whole = p_eq(y, p_trunc(y));
  let is_odd = is_whole && p_exponent(y) <= 150 && (p_whole(y) & 1u) == 1u;
  let has_none = !p_are_numbers(x, y) || (p_lt(x, 0.0) && p_is_ordinary(x) && !is_whole);
  let power = p_nan_if(has_none, p_pick(is_odd, p_with_sign(size, x), size));
  return p_pick(p_size(y) == 0u || p_eq(x, 1.0), 1.0, power);
}

// The whole product, as vec2u(low, high).
fn p_mul_wide(a: u32, b: u32) -> vec2u {
  let cross = (a >> 16u) * (b & 0xffffu) + (((a & 0xffffu) * (b & 0xffffu)) >> 16u);
  let carry = ((a & 0xffffu) * (b >> 16u) + (cross & 0xffffu)) >> 16u;
  return vec2(a * b, (a >> 16u) * (b >> 16u) + (cross >> 16u) + carry);
}

struct PTurn { quarters: u32, rest: f32 }

// A quarter turn in three parts. The first two have 12 bits, so that their products with up to 4,096 are exact.
const P_QUARTER = vec2(0xc90p-11, 0xfdap-23);
const P_QUARTER_REST = P_PI / 2.0 - P_QUARTER.x - P_QUARTER.y;

// The size of x as quarter turns and a rest of up to about an eighth of a turn either way.
fn p_turn(x: f32) -> PTurn {
  let size = p_abs(x);
  let quarters = p_nearest(p_mul(size, 2.0 / P_PI));
  let most = p_fma(quarters.value, -P_QUARTER.y, p_fma(quarters.value, -P_QUARTER.x, size));
  let rest = p_fma(quarters.value, -P_QUARTER_REST, most);
  // The three parts have 48 bits, which are too few once 22 have cancelled.
  if p_size(x) >= bitcast<u32>(4096.0f) || p_size(rest) + (22u << 23u) < p_size(x) { return p_far_turn(x); }
  return PTurn(u32(quarters.integer), rest);
}

// The same for any x over an eighth of a turn. Its significand is multiplied by the 96 bits of 2/pi that matter at its
// exponent, so the rest is accurate however large x is.
fn p_far_turn(x: f32) -> PTurn {
  let start = u32(max(p_exponent(x) - 120, 0));
  var words = vec4u(0u, 0xa2f9836eu, 0x4e441529u, 0xfc2757d1u);
  words = select(words, vec4u(words.yzw, 0xf534ddc0u), start >= 32u);
  words = select(words, vec4u(words.yzw, 0xdb629599u), start >= 64u);
  words = select(words, vec4u(words.yzw, 0x3c439041u), start >= 96u);
  words = select(words, vec4u(words.yzw, 0xfe5163abu), start >= 128u);
  let window = (words.xyz << vec3(start & 31u)) | ((words.yzw >> vec3(1u)) >> vec3(31u - (start & 31u)));
  let middle = p_mul_wide(p_significand(x), window.y);
  let low = middle.x + p_mul_wide(p_significand(x), window.z).y;
  let high = p_significand(x) * window.x + middle.y + u32(low < middle.x);

  // The fraction of a quarter turn, in 64 bits with a sign.
  let flip = select(0u, 0xffffffffu, (high & 0x20000000u) != 0u);
  let fraction = vec2u(low << 2u, (high << 2u) | (low >> 30u)) ^ vec2(flip);
  let zeros = min(countLeadingZeros(fraction.y), 31u);
  let leading = (fraction.y << zeros) | ((fraction.x >> 1u) >> (31u - zeros));
  let angle = p_ldexp(p_from_u32(p_mul_wide(leading, 0xc90fdaa2u).y), -31 - i32(zeros));
  let rest = p_nan_if(p_exponent(x) == 255, p_float(bitcast<u32>(angle) | (flip & P_SIGN)));
  return PTurn((high + 0x20000000u) >> 30u, rest);
}

// The series of the sine or of the cosine, which differ only in their first term and their coefficients.
fn p_sin_of(quarters: u32, rest: f32) -> f32 {
  let is_cosine = (quarters & 1u) == 1u;
  let first = p_pick(is_cosine, 1.0, rest);
  let z = p_mul(rest, rest);
  let sine = vec4f(1.0 / 120.0, -1.0 / 5040.0, 1.0 / 362880.0, 0.0);
  let tail = p_cubic(z, select(sine, vec4f(1.0 / 24.0, -1.0 / 720.0, 1.0 / 40320.0, -1.0 / 3628800.0), is_cosine));
  let size = p_fma(p_mul(first, z), p_fma(tail, z, p_pick(is_cosine, -0.5, -1.0 / 6.0)), first);
  return p_float(bitcast<u32>(size) ^ ((quarters & 2u) << 30u));
}

fn p_sin(x: f32) -> f32 {
  let turn = p_turn(x);
  return p_sin_of(turn.quarters + (p_sign_bit(x) >> 30u), turn.rest);
}

fn p_cos(x: f32) -> f32 {
  let turn = p_turn(x);
  return p_sin_of(turn.quarters + 1u, turn.rest);
}

fn p_tan(x: f32) -> f32 {
  let turn = p_turn(x);
  return p_div(p_sin_of(turn.quarters + (p_sign_bit(x) >> 30u), turn.rest), p_sin_of(turn.quarters + 1u, turn.rest));
}

fn p_atan2(y: f32, x: f32) -> f32 {
  let is_steep = p_size(y) > p_size(x);
  var slope = p_div(p_min(p_abs(x), p_abs(y)), p_max(p_abs(x), p_abs(y)));
  slope = p_pick(p_size(x) == p_size(y), p_pick(p_size(x) == 0u, 0.0, 1.0), slope);
  let is_wide = p_gt(slope, 0.4142);
  let t = p_pick(is_wide, p_div(p_add(slope, -1.0), p_add(slope, 1.0)), slope);
  let z = p_mul(t, t);
  let tail = p_mul(p_mul(z, z), p_cubic(z, vec4(-1.0 / 11.0, 1.0 / 13.0, -1.0 / 15.0, 1.0 / 17.0)));
  let series = p_fma(p_mul(z, z), tail, p_cubic(z, vec4(-1.0 / 3.0, 1.0 / 5.0, -1.0 / 7.0, 1.0 / 9.0)));
  var angle = p_add(p_fma(p_mul(t, z), series, t), p_pick(is_wide, P_PI / 4.0, 0.0));
  angle = p_pick(is_steep, p_sub(P_PI / 2.0, angle), angle);
  angle = p_pick(p_sign_bit(x) != 0u, p_sub(P_PI, angle), angle);
  return p_nan_if(!p_are_numbers(x, y), p_with_sign(angle, y));
}

// The root of 1 - x^2.
fn p_other_side(x: f32) -> f32 { return p_sqrt(p_mul(p_sub(1.0, x), p_add(1.0, x))); }

fn p_atan(x: f32) -> f32 { return p_atan2(x, 1.0); }
fn p_asin(x: f32) -> f32 { return p_atan2(x, p_other_side(x)); }
fn p_acos(x: f32) -> f32 { return p_atan2(p_other_side(x), x); }

fn p_sinh(x: f32) -> f32 {
  let grown = p_expm1(p_abs(x));
  let near = p_mul(0.5, p_add(grown, p_div(grown, p_add(grown, 1.0))));
  let size = p_pick(p_gt(p_abs(x), 10.0), p_scaled_exp(p_abs(x), -1), near);
  return p_with_sign(p_pick(p_lt(p_abs(x), 0x1p-12f), x, size), x);
}

fn p_cosh(x: f32) -> f32 {
  let half = p_scaled_exp(p_abs(x), -1);
  return p_add(half, p_div(0.25, half));
}

fn p_tanh(x: f32) -> f32 {
  let grown = p_expm1(p_mul(2.0, p_abs(x)));
  return p_with_sign(p_pick(p_gt(p_abs(x), 10.0), 1.0, p_div(grown, p_add(grown, 2.0))), x);
}

// From here on x^2 + 1 and x^2 - 1 are x^2, which may overflow.
const P_FAR = 4096.0;

fn p_asinh(x: f32) -> f32 {
  let size = p_abs(x);
  let square = p_mul(size, size);
  let is_far = p_gt(size, P_FAR);
  let near = p_add(size, p_div(square, p_add(1.0, p_sqrt(p_add(1.0, square)))));
  return p_with_sign(p_add(p_log1p(p_pick(is_far, p_add(size, -1.0), near)), p_pick(is_far, P_LN2, 0.0)), x);
}

fn p_acosh(x: f32) -> f32 {
  let over = p_add(x, -1.0);
  let is_far = p_gt(x, P_FAR);
  let near = p_add(over, p_sqrt(p_mul(over, p_add(x, 1.0))));
  return p_nan_if(p_lt(x, 1.0), p_add(p_log1p(p_pick(is_far, over, near)), p_pick(is_far, P_LN2, 0.0)));
}

fn p_atanh(x: f32) -> f32 {
  let size = p_abs(x);
  let twice = p_log1p(p_div(p_add(size, size), p_sub(1.0, size)));
  return p_nan_if(p_gt(size, 1.0), p_with_sign(p_mul(0.5, twice), x));
}
