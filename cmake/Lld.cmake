# Declares `HeddleLld`: lld's ELF linker, without the targets that it would bring.
llvm_map_components_to_libnames(lld_needs DebugInfoDWARF DTLTO LTO Option)
add_library(HeddleLld INTERFACE)
target_link_libraries(HeddleLld INTERFACE ${LLD_ELF_ARCHIVE} ${LLD_COMMON_ARCHIVE} ${lld_needs})

# It starts every target, for link-time optimization, which Heddle never asks for.
foreach(target IN LISTS LLVM_TARGETS_TO_BUILD)
  set(parts AsmParser)
  if(NOT target MATCHES "^(AMDGPU|NVPTX|${LLVM_NATIVE_ARCH})$")
    list(APPEND parts TargetInfo Target TargetMC AsmPrinter)
  endif()
  foreach(part IN LISTS parts)
    target_link_options(HeddleLld INTERFACE
      LINKER:--defsym=LLVMInitialize${target}${part}=heddleSkipTarget)
  endforeach()
endforeach()

# It also takes the process for its own; see lib/Target/Lld.cpp.
foreach(symbol
    _ZN4llvm2cl25ResetAllOptionOccurrencesEv
    _ZN4llvm3sys18RemoveFileOnSignalENS_9StringRefEPNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE)
  target_link_options(HeddleLld INTERFACE LINKER:--defsym=${symbol}=heddleLeaveProcessAlone)
endforeach()
