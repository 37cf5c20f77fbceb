#pragma once

namespace tf::core {

struct ReloadOptions {
  bool watch = false;         // --watch
  double trial_seconds = 20;  // --trial-seconds
};

}  // namespace tf::core
