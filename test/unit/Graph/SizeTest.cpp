//===- SizeTest.cpp - Sizes against plain arithmetic ----------------------===//

#include "Bounds.h"

#include <cmath>
#include <gtest/gtest.h>
#include <random>

using namespace heddle::graph;

namespace {
constexpr int kTrials = 1000;
constexpr int64_t kValues = 5;

/// A size, and what it comes to at each (s0, s1), worked out without it.
struct Sample {
  Size size;
  std::array<int64_t, kValues * kValues> values{};
};

std::array<int64_t, 2> getSymbols(size_t point) {
  auto at = static_cast<int64_t>(point);
  return {at / kValues, at % kValues};
}

int64_t floorDiv(int64_t dividend, int64_t divisor) {
  return divisor
             ? static_cast<int64_t>(std::floor(static_cast<double>(dividend) /
                                               static_cast<double>(divisor)))
             : 0;
}

class SizeTest : public testing::Test {
protected:
  int64_t between(int64_t low, int64_t high) {
    return std::uniform_int_distribution(low, high)(random);
  }

  Sample draw(int depth) {
    Sample result;
    if (depth == 0 || between(0, 4) == 0) {
      int64_t number = between(-4, 6), symbol = between(0, 2);
      result.size = symbol < 2 ? Size::symbol(symbol) : number;
      for (auto [point, value] : llvm::enumerate(result.values))
        value = symbol < 2 ? getSymbols(point)[symbol] : number;
      return result;
    }
    Sample lhs = draw(depth - 1), rhs = draw(depth - 1);
    int64_t op = between(0, 3);
    result.size =
        std::array{lhs.size + rhs.size, lhs.size - rhs.size,
                   lhs.size * rhs.size, lhs.size.floorDiv(rhs.size)}[op];
    for (auto [value, x, y] : llvm::zip(result.values, lhs.values, rhs.values))
      value = std::array{x + y, x - y, x * y, floorDiv(x, y)}[op];
    return result;
  }

  std::mt19937_64 random{0}; // NOLINT(*-random-generator-seed)
};
} // namespace

TEST_F(SizeTest, EvaluatesAsItsExpression) {
  for (int trial = 0; trial < kTrials; ++trial) {
    auto [size, values] = draw(4);
    for (auto [point, value] : llvm::enumerate(values)) {
      ASSERT_EQ(size.evaluate(getSymbols(point)), value) << size.str();
      ASSERT_EQ(evaluateExactly(size, getSymbols(point)), value) << size.str();
      ASSERT_EQ(size.getConstant().value_or(value), value) << size.str();
      ASSERT_FALSE(size.isNonNegative() && value < 0) << size.str();
      ASSERT_FALSE(size.isMultipleOf(2) && value % 2) << size.str();
    }
  }
}

TEST_F(SizeTest, HasANormalForm) {
  for (int trial = 0; trial < kTrials; ++trial) {
    Size x = draw(2).size, y = draw(2).size, z = draw(2).size;
    ASSERT_EQ(x * (y + z), z * x + y * x);
    ASSERT_EQ(hash_value((x * y) * z), hash_value(y * (z * x)));
    ASSERT_EQ(x + y - x, y);
  }
}

TEST_F(SizeTest, DividesExactlyWhatItCan) {
  for (int trial = 0; trial < kTrials; ++trial) {
    Size x = draw(3).size, y = draw(2).size;
    if (y != 0)
      ASSERT_EQ((x * y).exactDiv(y), x) << x.str() << " by " << y.str();
    if (std::optional<Size> quotient = x.exactDiv(y))
      ASSERT_EQ(*quotient * y, x);
  }
}

TEST_F(SizeTest, KnowsWhereAnIndexStays) {
  int proofs = 0;
  for (int trial = 0; trial < kTrials; ++trial) {
    Sample start = draw(1), slope = draw(1), extent = draw(2);
    int64_t other = between(-2, 2), count = between(1, 3);
    Size index = start.size + slope.size * Size::coordinate(0) +
                 other * Size::coordinate(1);
    Sizes shape{Size::symbol(0), count};
    ASSERT_TRUE(index.isLinearInCoordinates());
    ASSERT_EQ(index.withCoordinates({2, 1}),
              start.size + 2 * slope.size + other);
    bool isProved = isAlwaysInside(index, shape, extent.size);
    proofs += isProved;
    for (size_t point : llvm::seq(start.values.size())) {
      bool stays = true;
      for (int64_t i : llvm::seq(getSymbols(point)[0]))
        for (int64_t j : llvm::seq(count)) {
          int64_t at =
              start.values[point] + slope.values[point] * i + other * j;
          stays &= at >= 0 && at < extent.values[point];
        }
      ASSERT_EQ(isInside(index, shape, extent.size, getSymbols(point)), stays);
      ASSERT_FALSE(isProved && !stays) << index.str();
    }
  }
  EXPECT_GT(proofs, 0);
}

TEST_F(SizeTest, NoticesOverflow) {
  Size s = Size::symbol(0);
  EXPECT_EQ(evaluateExactly(s * s, {int64_t{1} << 31}), int64_t{1} << 62);
  EXPECT_EQ(evaluateExactly(s * s, {int64_t{1} << 32}), std::nullopt);
  EXPECT_EQ(evaluateExactly(s + 1, {INT64_MAX}), std::nullopt);
}
