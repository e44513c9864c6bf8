# heddle_definitions(NAME KIND SOURCE flags...) generates NAME/KINDs.h.inc and NAME/KINDs.cpp.inc
# from NAME/SOURCE.
function(heddle_definitions name kind source)
  string(REGEX REPLACE "^(type|attr)$" "\\1def" generator ${kind})
  string(REPLACE interface op-interface generator ${generator})
  heddle_tablegen(${name}/${kind}s.h.inc ${name}/${source} -gen-${generator}-decls ${ARGN})
  heddle_tablegen(${name}/${kind}s.cpp.inc ${name}/${source} -gen-${generator}-defs ${ARGN})
endfunction()

# heddle_dialect(NAME [type] [attr] [enum]) generates the dialect, its ops and the listed kinds of
# definition from NAME/NAMEOps.td.
function(heddle_dialect name)
  string(TOLOWER ${name} dialect)
  foreach(kind dialect op ${ARGN})
    heddle_definitions(${name} ${kind} ${name}Ops.td -dialect=${dialect}
      -typedefs-dialect=${dialect} -attrdefs-dialect=${dialect} -op-include-regex=^${dialect}[.])
  endforeach()
endfunction()

heddle_dialect(Ampere)
heddle_dialect(Block type)
heddle_dialect(Cdna)
heddle_dialect(Coll type attr)
heddle_dialect(Graph type attr)
heddle_dialect(Hopper enum)
heddle_dialect(Layout attr)
heddle_dialect(Plan type)
heddle_dialect(Simt)
heddle_dialect(Tile type attr enum)

# Generated from the file of ops, these would repeat those of the dialects that it includes.
heddle_definitions(Block enum BlockEnums.td)
heddle_definitions(Coll interface CollInterfaces.td)
heddle_definitions(Graph enum GraphBase.td)
heddle_definitions(Graph interface GraphInterfaces.td)
heddle_definitions(Plan enum PlanEnums.td)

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
