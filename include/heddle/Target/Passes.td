//===- Passes.td - Passes that lower to one target ------------------------===//

#ifndef HEDDLE_TARGET_PASSES_TD
#define HEDDLE_TARGET_PASSES_TD

include "mlir/Pass/PassBase.td"

class Heddle_TargetPass<string name> : Pass<name, "::mlir::ModuleOp"> {
  let dependentDialects = [
    "::heddle::ampere::AmpereDialect", "::heddle::cdna::CdnaDialect",
    "::heddle::hopper::HopperDialect", "::heddle::simt::SimtDialect",
    "::mlir::arith::ArithDialect", "::mlir::math::MathDialect",
    "::mlir::scf::SCFDialect", "::mlir::LLVM::LLVMDialect"];
}

def ConvertTileToLoopsPass : Heddle_TargetPass<"convert-tile-to-loops"> {
  let summary = "Lowers a kernel to loops of vectors, for the CPU";
  let description = [{
    Element-wise chains fuse into the loop that consumes them. Other tiles live
    in the thread's scratch memory. A dot is a register-blocked microkernel.
  }];
  let options = [
    Option<"lanes", "lanes", "unsigned", "8", "Elements in a vector">,
    Option<"registers", "registers", "unsigned", "16", "Vector registers">];
}

def ConvertBlockToHopperPass : Heddle_TargetPass<"convert-block-to-hopper"> {
  let summary = "Lowers a scheduled block to what each thread of an sm_90 does";
  let description = [{
    Each slot of a ring gets a full and an empty mbarrier, and the producer gives
    its spare registers to the consumers.
  }];
}

def ConvertBlockToAmperePass : Heddle_TargetPass<"convert-block-to-ampere"> {
  let summary = "Lowers a scheduled block to what each thread of an sm_80 or sm_89 does";
  let description = [{
    Rings are filled by `cp.async`, and dots become `ldmatrix` and `mma.sync`.
  }];
}

def ConvertBlockToCdnaPass : Heddle_TargetPass<"convert-block-to-cdna"> {
  let summary = "Lowers a scheduled block to what each thread of a CDNA chip does";
  let description = [{
    Accesses go through buffer descriptors where they can, and dots become MFMA.
  }];
}

def ConvertSimtToPtxPass : Heddle_TargetPass<"convert-simt-to-ptx"> {
  let summary = "Turns `simt`, `ampere` and `hopper` ops into NVVM and inline PTX";
}

def ConvertSimtToRocdlPass : Heddle_TargetPass<"convert-simt-to-rocdl"> {
  let summary = "Turns `simt` and `cdna` ops into ROCDL and LLVM ops";
}

def ConvertSimtToSimulatorPass : Heddle_TargetPass<"convert-simt-to-simulator"> {
  let summary = "Swaps each hardware op for a call into the simulated machine";
}

def LowerToLlvmPass : Heddle_TargetPass<"lower-to-llvm"> {
  let summary = "Lowers `arith`, `math`, `scf` and `func` to the LLVM dialect";
  let options = [Option<"halvesAsIntegers", "halves-as-integers", "bool", "false",
    "Hold 16-bit floats as i16, once no arithmetic on them is left">];
}

#endif // HEDDLE_TARGET_PASSES_TD
