//===- DrawLayout.cpp - A layout as a picture -----------------------------===//

#include "Banks.h"
#include "Words.h"

#include "Block/Block.h"

#include "mlir/AsmParser/AsmParser.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace heddle;
using namespace heddle::report;
using layout::BitMatrix;
using layout::Layout;
using llvm::formatv;

/// A grid has at most 2^10 cells, so a picture is small whatever its layout.
constexpr unsigned kMaxCellBits = 10, kMaxThreadBits = 16, kMaxCaptionLines = 4;
constexpr int64_t kMargin = 12, kLabelWidth = 48, kLineHeight = 18,
                  kLetterWidth = 8;
constexpr int64_t kCellWidth = 28, kCellHeight = 24, kMapWidth = 512,
                  kMapHeight = 256;
/// The banks of a picture that is for no GPU in particular.
constexpr unsigned kLineBytes = 128;
constexpr StringLiteral kPadding = "#e4e4e4";
/// Eight hues, each in a lighter and a darker shade.
constexpr StringLiteral kColours[8][2] = {
    {"#cfe3f7", "#9fc6ee"}, {"#fde0c2", "#fbc088"}, {"#d2eecd", "#a4dc9b"},
    {"#f9d0d0", "#f2a3a3"}, {"#e3d6f3", "#c7aee7"}, {"#fbf2bb", "#f3e276"},
    {"#c8eeec", "#90dcd8"}, {"#f8d5ec", "#efa9d7"}};

namespace {
/// Draws a layout as a grid. Its rows are all dimensions but the last; a single
/// row is wrapped.
class Picture {
public:
  Picture(const Layout &layout, layout::Shape shape, unsigned elementBytes,
          const Gpu *gpu)
      : layout(layout), space(layout.space), shape(shape),
        elementBytes(elementBytes),
        lineBytes(gpu ? gpu->banks.lineBytes : kLineBytes),
        warp(gpu ? gpu->terms.warp : "warp"), bits(space.totalBits()),
        isWrapped(space.rank() == 0 || space.bits.back() == bits),
        columnBits(isWrapped ? std::min(bits, layout.isShared() ? 6U : 5U)
                             : space.bits.back()) {}

  std::string draw(ArrayRef<StringRef> caption) {
    for (StringRef line : caption)
      write(line);
    if (layout.isShared()) {
      write(describeShape(shape) +
            " in shared memory. A cell shows its offset in elements.");
      write(formatv(
                "One colour is 4 of the {0} banks, for elements of {1} bytes.",
                lineBytes / kBankBytes, elementBytes)
                .str());
    } else {
      write(formatv("{0} in {1} of {2}. A cell shows its thread and, below, "
                    "its register.",
                    describeShape(shape),
                    describeCount(1U << layout.warps.size(), warp),
                    describeCount(1U << layout.lanes.size(), "lane"))
                .str());
      if (uint32_t copies = layout.threads().unusedInputs())
        write(formatv("{0} threads hold each element; the first is shown.",
                      1U << llvm::popcount(copies))
                  .str());
    }
    // Rows of a swizzle are 64 elements long.
    unsigned shownColumns = std::min(columnBits, layout.isShared() ? 6U : 5U);
    unsigned shownRows =
        std::min({bits - columnBits, kMaxCellBits - shownColumns, 6U});
    if (shownColumns + shownRows < bits) {
      if (!layout.isShared() && layout.warps.usedOutputs())
        drawWarps();
      write(formatv("The first {0} rows and {1} columns:", 1U << shownRows,
                    1U << shownColumns)
                .str());
    }
    drawCells(1U << shownRows, 1U << shownColumns);
    return formatv(
        R"(<svg xmlns="http://www.w3.org/2000/svg" width="{0}" height="{1}" viewBox="0 0 {0} {1}" )"
        R"(style="max-width:100%;height:auto" font-family="DejaVu Sans Mono,monospace" font-size="13">)"
        "\n"
        R"(<rect width="{0}" height="{1}" fill="white"/>)"
        "\n{2}</svg>\n",
        right + kMargin, top + kMargin, body);
  }

private:
  void write(StringRef line) {
    std::string text = toPrintable(line);
    top += kLineHeight;
    out << formatv(R"(<text x="{0}" y="{1}">)", kMargin, top - 5);
    llvm::printHTMLEscaped(text, out);
    out << "</text>\n";
    right = std::max<int64_t>(
        right, kMargin + kLetterWidth * static_cast<int64_t>(text.size()));
  }

  void label(int64_t x, int64_t y, const Twine &text,
             StringRef attributes = "") {
    out << formatv(R"(<text x="{0}" y="{1}"{2}>{3}</text>)", x, y, attributes,
                   text.str());
  }

  void box(int64_t x, int64_t y, int64_t width, int64_t height,
           StringRef colour) {
    out << formatv(
        R"(<rect x="{0}" y="{1}" width="{2}" height="{3}" fill="{4}"/>)", x, y,
        width - 1, height - 1, colour);
    right = std::max(right, x + width);
  }

  uint32_t getIndex(const BitMatrix &holders, uint32_t point) const {
    return holders.transpose(bits).apply(point);
  }

  std::string nameRow(uint32_t row) const {
    if (isWrapped)
      return std::to_string(row << columnBits);
    SmallVector<std::string> coordinates;
    for (unsigned dim : llvm::seq(space.rank() - 1))
      coordinates.push_back(
          std::to_string(space.coordinate(row << columnBits, dim)));
    return llvm::join(coordinates, ",");
  }

  /// A map of the tile, in patches that each belong to one warp.
  void drawWarps() {
    uint32_t taken = layout.warps.usedOutputs();
    unsigned rowBits = bits - columnBits;
    unsigned patchColumns =
        std::min<unsigned>(llvm::countr_zero(taken), columnBits);
    unsigned patchRows =
        std::min<unsigned>(llvm::countr_zero(taken >> columnBits), rowBits);
    uint32_t columns = 1U << std::min(columnBits - patchColumns, 4U);
    uint32_t rows = 1U << std::min(rowBits - patchRows, 4U);
    write(formatv("The {0}s, in patches of {1}x{2}{3}:", warp, 1U << patchRows,
                  1U << patchColumns,
                  (rows << patchRows) * (columns << patchColumns) < 1U << bits
                      ? ", from the start of the tile"
                      : "")
              .str());
    int64_t width = kMapWidth / columns,
            height = std::min<int64_t>(kMapHeight / rows, kCellHeight);
    out << R"(<g font-size="10" text-anchor="middle">)" << "\n";
    for (uint32_t row : llvm::seq(rows)) {
      label(kMargin + kLabelWidth / 2, top + height / 2 + 3,
            nameRow(row << patchRows));
      for (uint32_t column : llvm::seq(columns)) {
        uint32_t point = row << patchRows << columnBits | column
                                                              << patchColumns;
        uint32_t owner = getIndex(layout.warps, point);
        int64_t x = kMargin + kLabelWidth + column * width;
        box(x, top, width, height,
            space.isInside(point, shape) ? kColours[owner % 8][owner / 8 % 2]
                                         : kPadding);
        label(x + width / 2, top + height / 2 + 3, "w" + Twine(owner));
      }
      out << "\n";
      top += height;
    }
    out << "</g>\n";
    top += kMargin;
  }

  void drawCells(uint32_t rows, uint32_t columns) {
    BitMatrix toOffset =
        layout.isShared() ? layout.offsetsOf(space) : BitMatrix();
    int64_t left =
        kMargin +
        std::max<int64_t>(kLabelWidth,
                          kLetterWidth *
                              static_cast<int64_t>(nameRow(rows - 1).size()));
    out << R"(<g font-size="9" text-anchor="middle">)" << "\n";
    top += kLineHeight;
    for (uint32_t column : llvm::seq(columns))
      label(left + column * kCellWidth + kCellWidth / 2, top - 4,
            Twine(column));
    for (uint32_t row : llvm::seq(rows)) {
      out << "\n";
      label((kMargin + left) / 2, top + 15, nameRow(row));
      for (uint32_t column : llvm::seq(columns)) {
        uint32_t point = row << columnBits | column;
        int64_t x = left + column * kCellWidth;
        if (!space.isInside(point, shape)) {
          box(x, top, kCellWidth, kCellHeight, kPadding);
        } else if (layout.isShared()) {
          uint64_t offset = toOffset.apply(point);
          uint64_t group = offset * elementBytes % lineBytes / (4 * kBankBytes);
          box(x, top, kCellWidth, kCellHeight,
              kColours[group % 8][group / 8 % 2]);
          label(x + kCellWidth / 2, top + 15, Twine(offset));
        } else {
          // The hue tells warps apart, and the shade neighbouring lanes.
          uint32_t thread = getIndex(layout.threads(), point);
          box(x, top, kCellWidth, kCellHeight,
              kColours[(thread >> layout.lanes.size()) % 8]
                      [llvm::popcount(getIndex(layout.lanes, point)) % 2]);
          label(x + kCellWidth / 2, top + 10, Twine(thread));
          label(x + kCellWidth / 2, top + 20,
                "r" + Twine(getIndex(layout.registers, point)),
                R"( fill="#666")");
        }
      }
      top += kCellHeight;
    }
    out << "\n</g>\n";
  }

  const Layout &layout;
  const layout::Space &space;
  layout::Shape shape;
  unsigned elementBytes, lineBytes;
  StringRef warp;
  unsigned bits;
  bool isWrapped;
  unsigned columnBits;
  std::string body;
  llvm::raw_string_ostream out{body};
  int64_t top = kMargin, right = 0;
};
} // namespace

FailureOr<std::string> report::drawLayout(StringRef text, const Gpu *gpu,
                                          MLIRContext &context) {
  SmallVector<StringRef> caption;
  for (text = text.trim(); text.consume_front("//"); text = text.trim()) {
    StringRef line;
    std::tie(line, text) = text.split('\n');
    if (caption.size() < kMaxCaptionLines)
      caption.push_back(line.trim());
  }
  Location nowhere = UnknownLoc::get(&context);
  auto refuse = [&] {
    return emitError(nowhere, "expected a layout, such as #layout.linear<2x2, "
                              "offsets = [[0, 1], [1, 0]]>, "
                              "or the type of a tile or a buffer that has one");
  };
  if (!text.starts_with("#") && !text.starts_with("tensor") &&
      !text.starts_with("!"))
    return refuse();
  Attribute parsed = parseAttribute(text, &context);
  if (!parsed)
    return failure();

  auto linear = dyn_cast<layout::LinearAttr>(parsed);
  RankedTensorType tile;
  if (auto type = dyn_cast<TypeAttr>(parsed)) {
    auto buffer = dyn_cast<block::BufferType>(type.getValue());
    tile =
        buffer ? buffer.getTile() : dyn_cast<RankedTensorType>(type.getValue());
    if (tile && tile.hasStaticShape() && tile.getElementType().isIntOrFloat())
      linear =
          buffer ? buffer.getEncoding()
                 : dyn_cast_if_present<layout::LinearAttr>(tile.getEncoding());
  }
  if (!linear)
    return refuse();
  const Layout &layout = linear.getLayout();
  if (layout.threads().size() > kMaxThreadBits)
    return emitError(nowhere) << "a picture shows at most "
                              << (1U << kMaxThreadBits) << " threads";
  SmallVector<int64_t> extents;
  for (unsigned dim : llvm::seq(layout.space.rank()))
    extents.push_back(layout.space.extent(dim));
  return Picture(layout, tile ? tile.getShape() : ArrayRef(extents),
                 tile ? tile::getElementBytes(tile) : 2, gpu)
      .draw(caption);
}
