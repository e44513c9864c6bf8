# Gives Heddle::Runtime and, unless only the runtime was built, Heddle::Compiler.
# Each is also a component: find_package(Heddle REQUIRED COMPONENTS Compiler).
include(${CMAKE_CURRENT_LIST_DIR}/HeddleTargets.cmake)

foreach(_heddle_component IN LISTS Heddle_FIND_COMPONENTS)
  if(TARGET Heddle::${_heddle_component})
    set(Heddle_${_heddle_component}_FOUND TRUE)
  elseif(Heddle_FIND_REQUIRED_${_heddle_component})
    set(Heddle_FOUND FALSE)
    set(Heddle_NOT_FOUND_MESSAGE "This installation has no component ${_heddle_component}")
  endif()
endforeach()
