#include <getopt.h>

#include <boost/json/value.hpp>
#include <exception>

#include "core/checkpoint/document.h"
#include "core/models/language/load.h"
#include "core/util/log.h"
#include "tests/tools/probe.h"

namespace {

namespace core = tf::core;
namespace fs = std::filesystem;

struct Arguments {
  std::vector<fs::path> plugins;
  core::ModelOptions model;
  fs::path script;
  fs::path out;
};

Arguments parse_arguments(int argc, char** argv) {
  constexpr const char* kUsage =
      "usage: tf-probe --plugin DIR --model DIR [--drafter DIR] [--target T] --script S.json --out O.safetensors";
  constexpr option kOptions[] = {{"plugin", required_argument, nullptr, 'p'},
                                 {"model", required_argument, nullptr, 'm'},
                                 {"target", required_argument, nullptr, 't'},
                                 {"script", required_argument, nullptr, 's'},
                                 {"out", required_argument, nullptr, 'o'},
                                 {"drafter", required_argument, nullptr, 'd'},
                                 {}};
  Arguments arguments;
  for (int flag = 0; (flag = getopt_long(argc, argv, "", kOptions, nullptr)) != -1;) {
    if (flag == '?') throw core::InputError(kUsage);
    if (flag == 'p') arguments.plugins.emplace_back(optarg);
    if (flag == 'm') arguments.model.path = optarg;
    if (flag == 'd') arguments.model.drafts.name = optarg;
    if (flag == 't') arguments.model.target = optarg;
    if (flag == 's') arguments.script = optarg;
    if (flag == 'o') arguments.out = optarg;
  }
  if (arguments.model.path.empty() || arguments.script.empty() || arguments.out.empty()) throw core::InputError(kUsage);
  return arguments;
}

}  // namespace

int main(int argc, char** argv) {
  try {
    Arguments arguments = parse_arguments(argc, argv);
    const boost::json::object script =
        core::parse_json_object(core::read_document(arguments.script), arguments.script.string());
    core::CapacityOptions& capacity = arguments.model.capacity;
    if (script.contains("lanes")) capacity.lanes = script.at("lanes").to_number<uint32_t>();
    if (script.contains("context")) capacity.context = script.at("context").to_number<uint32_t>();
    core::DraftOptions& drafts = arguments.model.drafts;
    drafts.choice = drafts.name.empty() ? core::DrafterChoice::kNone : core::DrafterChoice::kNamed;
    if (script.contains("own_drafter") && script.at("own_drafter").as_bool()) drafts.choice = core::DrafterChoice::kOwn;

    core::ModelPlan plan = core::plan_model(core::PluginRegistry(arguments.plugins), arguments.model);
    const std::unique_ptr<core::LanguageInstance> instance = core::load_instance(plan, arguments.model);
    tf::testing::run_probe(*instance, script).write(arguments.out);
    return 0;
  } catch (const std::exception& error) {
    core::log_line(core::LogLevel::kError, error.what());
    return 1;
  }
}
