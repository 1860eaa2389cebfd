#pragma once

namespace cuwhy {

// Puts a pointer in one of the thread's fields for as long as a call lasts.
template <class T>
class Scoped {
 public:
  Scoped(T*& field, T* value) : field_(field), outer_(field) { field = value; }
  Scoped(const Scoped&) = delete;
  Scoped& operator=(const Scoped&) = delete;
  ~Scoped() { field_ = outer_; }

 private:
  T*& field_;
  T* outer_;
};

}  // namespace cuwhy
