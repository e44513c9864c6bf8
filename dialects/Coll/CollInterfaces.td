//===- CollInterfaces.td - What all collectives share ---------------------===//

#ifndef HEDDLE_COLL_INTERFACES_TD
#define HEDDLE_COLL_INTERFACES_TD

include "mlir/IR/Interfaces.td"

def Coll_StartOpInterface : OpInterface<"StartOpInterface"> {
  let cppNamespace = "::heddle::coll";
  let description = [{
    Starts to move its operands. Its one result goes to one `coll.done`.
  }];
  let methods = [
    InterfaceMethod<"The axes along which its ranks differ.", "::mlir::ArrayAttr", "getOver">,
    InterfaceMethod<"Why it is there, for the report.", "::llvm::StringRef", "getCause">];
  let extraSharedClassDeclaration = [{
    Axes getAxes() { return toAxes($_op.getOver()); }
    /// The op that waits for it.
    ::mlir::Operation *getDone() { return *$_op->user_begin(); }
  }];
}

#endif // HEDDLE_COLL_INTERFACES_TD
