# heddle_dialect(NAME [op] [type] [attr] [enum]) generates the listed kinds of
# definition from NAME/NAMEOps.td.
function(heddle_dialect name)
  string(TOLOWER ${name} dialect)
  set(source ${name}/${name}Ops.td)
  foreach(kind dialect op ${ARGN})
    set(flags -dialect=${dialect} -typedefs-dialect=${dialect} -attrdefs-dialect=${dialect}
      -op-include-regex=^${dialect}[.])
    string(REGEX REPLACE "^(type|attr)$" "\\1def" generator ${kind})
    heddle_tablegen(${name}/${kind}s.h.inc ${source} -gen-${generator}-decls ${flags})
    heddle_tablegen(${name}/${kind}s.cpp.inc ${source} -gen-${generator}-defs ${flags})
  endforeach()
endfunction()

heddle_dialect(Layout attr)
heddle_dialect(Tile type attr enum)
heddle_dialect(Block type)
# Generated from BlockOps.td, these would repeat the enumerations of tile.
heddle_tablegen(Block/enums.h.inc Block/BlockEnums.td -gen-enum-decls)
heddle_tablegen(Block/enums.cpp.inc Block/BlockEnums.td -gen-enum-defs)
heddle_dialect(Simt)
heddle_dialect(Ampere)
heddle_dialect(Cdna)
heddle_dialect(Hopper enum)
heddle_dialect(Graph type attr)
# These too would repeat what the included files define.
heddle_tablegen(Graph/enums.h.inc Graph/GraphBase.td -gen-enum-decls)
heddle_tablegen(Graph/enums.cpp.inc Graph/GraphBase.td -gen-enum-defs)
heddle_tablegen(Graph/interfaces.h.inc Graph/GraphInterfaces.td -gen-op-interface-decls)
heddle_tablegen(Graph/interfaces.cpp.inc Graph/GraphInterfaces.td -gen-op-interface-defs)
heddle_dialect(Coll type attr)
heddle_tablegen(Coll/interfaces.h.inc Coll/CollInterfaces.td -gen-op-interface-decls)
heddle_tablegen(Coll/interfaces.cpp.inc Coll/CollInterfaces.td -gen-op-interface-defs)
heddle_dialect(Plan type)
heddle_tablegen(Plan/enums.h.inc Plan/PlanEnums.td -gen-enum-decls)
heddle_tablegen(Plan/enums.cpp.inc Plan/PlanEnums.td -gen-enum-defs)

target_sources(HeddleCompiler PRIVATE
  Ampere/Ampere.cpp
  Block/Block.cpp
  Cdna/Cdna.cpp
  Coll/CollAttrs.cpp
  Coll/CollDialect.cpp
  Coll/CollOps.cpp
  Coll/Split.cpp
  Graph/GraphDialect.cpp
  Graph/GraphOps.cpp
  Graph/GraphRules.cpp
  Graph/Size.cpp
  Hopper/Hopper.cpp
  Layout/BitMatrix.cpp
  Layout/Layout.cpp
  Layout/LayoutDialect.cpp
  Plan/Plan.cpp
  Simt/Simt.cpp
  Tile/TileDialect.cpp
  Tile/TileFolders.cpp
  Tile/TileOps.cpp)
