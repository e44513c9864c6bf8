//===- Functions.h - Math functions over basic arithmetic -------*- C++ -*-===//
//
// Each takes f32 or f64 and has no branch: all cases are computed, and one is
// selected. So a case meets inputs that it was not made for, and must give junk
// for them, never poison. That rules out `fptosi` and unmasked shift counts.
//
// docs/math.md has the error bounds. With `nativeExp2`, an f32 `math.exp2` is
// taken to be an instruction.
//
//===----------------------------------------------------------------------===//

#ifndef HEDDLE_TRANSFORMS_MATH_FUNCTIONS_H
#define HEDDLE_TRANSFORMS_MATH_FUNCTIONS_H

#include "Expr.h"

namespace heddle::expansion {

Expr exp(Expr x, bool nativeExp2);
Expr exp2(Expr x, bool nativeExp2);
Expr tanh(Expr x, bool nativeExp2);
Expr erf(Expr x, bool nativeExp2);
Expr log(Expr x);
Expr log2(Expr x);
Expr pow(Expr x, Expr y);
Expr sin(Expr x);
Expr cos(Expr x);
Expr fmod(Expr x, Expr y);

} // namespace heddle::expansion

#endif // HEDDLE_TRANSFORMS_MATH_FUNCTIONS_H
