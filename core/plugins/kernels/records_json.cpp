#include "core/plugins/kernels/records_json.h"

#include <boost/json/value.hpp>

namespace tf::core {

boost::json::array records_as_json(std::span<const KernelRecord> records) {
  boost::json::array list;
  for (const KernelRecord& record : records) {
    list.emplace_back(boost::json::object{{"name", record.name},
                                          {"symbol", record.symbol},
                                          {"architecture", record.architecture},
                                          {"compute_capability", record.compute_capability},
                                          {"registers", record.registers},
                                          {"static_shared_bytes", record.static_shared_bytes},
                                          {"launch_bound", record.launch_bound},
                                          {"threads", record.threads},
                                          {"dynamic_shared_bytes", record.dynamic_shared_bytes},
                                          {"shared_opt_in", record.shared_opt_in},
                                          {"cluster_blocks", record.cluster_blocks}});
  }
  return list;
}

}  // namespace tf::core
