//===- HostPlan.h - Runs `cpu` and `sim:` plans ---------------------------===//

#ifndef HEDDLE_RUNTIME_CPU_HOSTPLAN_H
#define HEDDLE_RUNTIME_CPU_HOSTPLAN_H

#include "Bundle/LoadedPlan.h"

namespace heddle::runtime {

std::unique_ptr<HeddlePlan> loadHostPlan(const HeddleBundle &bundle);

} // namespace heddle::runtime

#endif // HEDDLE_RUNTIME_CPU_HOSTPLAN_H
