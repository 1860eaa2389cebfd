// A refusal of GPU memory in figures. Every memory rule starts from these.
#pragma once

#include "causes/verdict.h"

namespace cuwhy {

// The most that a driver is taken to report free and yet keep back. Public errors show up to 57
// MiB.
constexpr uint64_t kHighestFloor = 128 * kMiB;

struct Shortage {
  const Facts& facts;
  const Failure& failure;
  const Memory& memory;
  uint64_t total = 0;
  uint64_t requested = 0;     // by the job
  uint64_t asked = 0;         // of the driver; a pool asks for more than was asked of it
  uint64_t beside = 0;        // what the same call was about to ask for too
  uint64_t overhead = 0;      // contexts, loaded kernels and the driver's own reserve
  uint64_t neighbours = 0;    // other processes; without NVML, the least that they can hold
  uint64_t withheld = 0;      // reported free, and yet not given: the least that the refusal shows
  bool isCap = false;         // the cap refused or limited the pool, and the GPU had room
  bool isFrameworks = false;  // the framework refused without asking the driver, which had room

  // Whether it is known what the job's memory was for, and how it changed from step to step.
  bool knowsHolders() const { return facts.coverage.driver; }
  // Whether it is known how much of the GPU was the job's.
  bool knowsShares() const {
    return knowsHolders() || (memory.tensors && memory.total && memory.free);
  }
  // Whether the figures of a message have much more free than the request that it says was refused.
  bool isUnexplainedByFigures() const;
  // Whether the driver refused with more free than it usually keeps back.
  bool leftMuchFree() const;

  // The most that the job could have had, overhead included.
  uint64_t limit() const;
  // For advice: less what the driver may hold back beyond that.
  uint64_t safeLimit() const;
  // With the request: what is live, and that with the pool's idle memory as it lies.
  uint64_t live() const { return held() - memory.cached.value_or(0) + requested + beside; }
  uint64_t needed() const { return held() + asked; }
  uint64_t held() const { return memory.jobBytes() + overhead; }
  // How much less would have had to be live.
  uint64_t shortfall() const { return minusOrZero(live(), limit()); }
  // No GPU is near the request, so its size is a corrupt one.
  bool isAbsurd() const { return requested >= 4096 * kGiB; }
  // The most that a framework's one block could be given, with room left for libraries.
  uint64_t largestArena() const;
  // What processes that are not the job's held of the cap.
  uint64_t groupBytes() const { return failure.capRefusal ? failure.capRefusal->groupBytes : 0; }
  // The cap under which this request would have passed, in whole MiB.
  uint64_t leastCap() const;

  // Its summary is "out of memory on GPU 0: " and the reason.
  Finding finding(Confidence confidence, const Text& reason, Texts evidence = {}) const;
  // "The job held 7.67 GiB and asked for 192 MiB more, with 34.0 MiB free."
  Text describe() const;
};

// Says why the call is taken for a refusal, where that is not plain.
void explainRefusal(const Shortage& shortage, Finding& finding);

// Empty unless the job ended on such a refusal. One by the driver counts whatever it reported
// as free, unless the GPU was mostly empty.
std::optional<Shortage> findShortage(const Facts& facts);

}  // namespace cuwhy
