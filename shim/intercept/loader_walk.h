// glibc does not release the lock on its list of loaded objects in a forked child. If one of our
// hooks held it in another thread, the child would hang in its next dlopen. So a fork waits for our
// walks of that list, and they wait for a fork.
#pragma once

namespace cuwhy {

// Lives for as long as a walk does. They may nest.
class LoaderWalk {
 public:
  LoaderWalk();
  LoaderWalk(const LoaderWalk&) = delete;
  LoaderWalk& operator=(const LoaderWalk&) = delete;
  ~LoaderWalk();
};

}  // namespace cuwhy
