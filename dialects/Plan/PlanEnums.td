//===- PlanEnums.td - Enumerations of the plan dialect --------------------===//

#ifndef HEDDLE_PLAN_ENUMS_TD
#define HEDDLE_PLAN_ENUMS_TD

include "mlir/IR/EnumAttr.td"

// Each is named after its op in the coll dialect.
def Plan_Movement : I32EnumAttr<"Movement", "a collective or a transfer", [
    I32EnumAttrCase<"AllReduce", 0, "all_reduce">,
    I32EnumAttrCase<"AllGather", 1, "all_gather">,
    I32EnumAttrCase<"ReduceScatter", 2, "reduce_scatter">,
    I32EnumAttrCase<"AllToAll", 3, "all_to_all">,
    I32EnumAttrCase<"Permute", 4, "permute">,
    I32EnumAttrCase<"Send", 5, "send">,
    I32EnumAttrCase<"Receive", 6, "receive">,
    I32EnumAttrCase<"Transfer", 7, "transfer">]> {
  let cppNamespace = "::heddle::plan";
}

#endif // HEDDLE_PLAN_ENUMS_TD
