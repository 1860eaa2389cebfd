#include "errors/host_messages.h"

#include <algorithm>
#include <array>
#include <cctype>

#include "base/text_lines.h"
#include "errors/messages.h"

namespace cuwhy {
namespace {

std::string_view lineFrom(const SearchText& text) {
  const std::string_view words = text.part(0, 400).text();
  return words.substr(0, words.find('\n'));
}

// For a count that has no unit after it.
Bytes leadingByteCount(const SearchText& text) {
  const std::string_view words = text.part(0, 20).text();
  const auto digits = static_cast<size_t>(std::ranges::find_if_not(words, isDigit) - words.begin());
  const auto count = text.part(0, digits).leadingNumber();
  return count ? Bytes(static_cast<uint64_t>(*count)) : std::nullopt;
}

std::optional<int> leadingCount(const SearchText& text) {
  const Bytes count = leadingByteCount(text);
  return count && *count < 1'000'000 ? std::optional(static_cast<int>(*count)) : std::nullopt;
}

// NumPy: "Unable to allocate 7.45 GiB for an array with shape"
bool readArrayRequest(const SearchText& text, const SearchText& /*around*/, ErrorReport& report) {
  if (!text.part(0, 60).has("array with shape")) return false;
  report.host.requested = text.after("allocate").leadingSize();
  return true;
}

// Rust: "memory allocation of 900 bytes failed"
bool readRustRequest(const SearchText& text, const SearchText& /*around*/, ErrorReport& report) {
  if (!text.part(0, 50).has("bytes failed")) return false;
  report.host.requested = text.after("allocation of").leadingSize();
  return true;
}

// ollama: "requires more system memory (19.5 GiB) than is available (15.4 GiB)"
bool readModelRequest(const SearchText& text, const SearchText& /*around*/, ErrorReport& report) {
  report.host.requested = text.after("system memory (").leadingSize();
  report.host.available = text.part(0, 80).after("is available (").leadingSize();
  return true;
}

// Thrust, RMM, Paddle and PyCUDA raise the host's exceptions for the GPU's memory too.
bool isNotOfGpu(const SearchText& text, const SearchText& around, ErrorReport& /*report*/) {
  return !SearchText(std::string(lineFrom(text))).hasAny({"cuda", "cuMem", "gpu", "device"}) &&
         !text.part(0, 900).hasAny({"error on GPU", "cudaErrorMemory", "C++ Traceback"}) &&
         !around.hasAny({"rmm::", "/rmm/", "RMM failure", "/cudf/", "/cuml/", "/cugraph/"});
}

bool readMemoryError(const SearchText& text, const SearchText& around, ErrorReport& report) {
  const std::string_view lead = text.lineSoFar();
  const std::string_view line = withoutTrailingSpace(lineFrom(text));
  const bool isWholeName = lead.empty() || lead.ends_with("Array") || lead.ends_with("Arrow") ||
                           (lead.ends_with(' ') && !lead.ends_with("except "));
  return isWholeName && (line == "MemoryError" || line.starts_with("MemoryError:")) &&
         !lead.ends_with("raise ") && isNotOfGpu(text, around, report);
}

// The loader and InfiniBand give ENOMEM for limits of their own.
bool readErrno(const SearchText& text, const SearchText& around, ErrorReport& report) {
  const SearchText line(std::string(text.lineSoFar()) + std::string(lineFrom(text)));
  if (line.hasAny({"static TLS", "ibv_", "mlock"})) return false;
  report.host.requested = firstOf({report.host.requested, around.after("to mmap").leadingSize(),
                                   around.after("tried to allocate").leadingSize()});
  return true;
}

bool readOomKill(const SearchText& text, const SearchText& around, ErrorReport& report) {
  if (text.startsWith("OOMKilled: false")) return false;
  report.host.killer = around.hasAny({"slurm", "srun:", "StepId", "TERM_MEMLIMIT"})
                           ? OomKiller::Scheduler
                       : text.startsWith("OOMKilled") ? OomKiller::Container
                                                      : OomKiller::Kernel;
  report.host.used =
      firstOf({text.part(0, 200).after("anon-rss:").leadingSize(), report.host.used});
  return true;
}

// "srun: error: node7: task 0: Out Of Memory"
bool readSrun(const SearchText& text, const SearchText& around, ErrorReport& report) {
  return contains(lineFrom(text), "Out Of Memory") && readOomKill(text, around, report);
}

// "was running was 59.49GB / 62.58GB (0.95)"
bool readRayMonitor(const SearchText& text, const SearchText& around, ErrorReport& report) {
  if (around.has(": 0 Workers (tasks / actors) killed")) return false;
  report.host.killer = OomKiller::Ray;
  if (const SearchText usage = text.after("running was"); usage.leadingSize()) {
    report.host.used = usage.leadingSize();
    report.host.total = usage.after("/").leadingSize();
  }
  return true;
}

// "failed to extend /dev/shm/nccl-a to 900 bytes", "segment /dev/shm/nccl-a (size 900), error: "
bool readNcclSegment(const SearchText& whole, const SearchText& /*around*/, ErrorReport& report) {
  const SearchText text = whole.part(0, 150);
  if (text.has("), error:") && !text.after("), error:").startsWith("No space")) return false;
  report.host.isForNccl = true;
  report.host.requested = firstOf({leadingByteCount(text.after("(size")), report.host.requested});
  const std::string_view line = lineFrom(whole);
  if (const size_t size = line.find(" to ", std::string_view("failed to extend").size());
      size != std::string_view::npos && line.starts_with("failed")) {
    report.host.requested = SearchText(std::string(line.substr(size + 4))).leadingSize();
  }
  return true;
}

// A disk gives the same error.
bool readNoSpace(const SearchText& text, const SearchText& around, ErrorReport& report) {
  const SearchText line(std::string(text.lineSoFar()) + std::string(lineFrom(text)));
  const bool isForNccl = line.has("NCCL") && line.has("posix_fallocate");
  if (!isForNccl && !line.hasAny({"/dev/shm", "</torch_"}) &&
      !around.before("No space left").hasAny({"SemLock(", "shm_open(", "SharedMemory("}))
    return false;
  report.host.isForNccl |= isForNccl || line.has("nccl");
  return true;
}

// A search ignores what is not ASCII, and Windows gives this error in its own language.
bool isPageFileInChinese(const SearchText& text, const SearchText& /*around*/,
                         ErrorReport& /*report*/) {
  return contains(lineFrom(text), "页面文件太小");
}

void setTimeout(ErrorReport& report, std::optional<double> amount, double unitsInSecond) {
  report.kinds.insert(ErrorKind::PeerGone);
  if (amount) report.wait.seconds = *amount / unitsInSecond;
}

// The numbers in "1, 2".
std::vector<int> ranksIn(std::string_view list) {
  std::vector<int> ranks;
  for (const int64_t rank : SearchText("[" + std::string(list)).leadingList()) {
    if (rank >= 0 && rank < 1'000'000) ranks.push_back(static_cast<int>(rank));
  }
  std::ranges::sort(ranks);
  return ranks;
}

// The list of numbers that the line has just before the text.
std::vector<int> ranksBefore(const SearchText& text) {
  std::string_view lead = text.lineSoFar();
  lead = lead.substr(0, lead.find_last_not_of("] ") + 1);
  lead.remove_prefix(lead.find_last_not_of("0123456789, ") + 1);
  lead.remove_prefix(std::min(lead.find_first_not_of(", "), lead.size()));
  return lead.empty() ? std::vector<int>() : ranksIn(lead);
}

// "WorkNCCL(SeqNum=9, OpType=BROADCAST, NumelIn=4, NumelOut=4, Timeout(ms)=600000)"
bool readWatchdog(const SearchText& whole, const SearchText& /*around*/, ErrorReport& report) {
  const SearchText text = whole.part(0, 200);
  setTimeout(report, text.after("Timeout(ms)=").leadingNumber(), 1000);
  if (const auto number = text.after("SeqNum=").leadingNumber())
    report.wait.sequenceNumber = static_cast<int64_t>(*number);
  std::string name(text.after("OpType=").part(0, 32).before(",").text());
  std::erase_if(name, [](unsigned char c) { return std::isupper(c) == 0 && c != '_'; });
  if (!name.empty()) report.wait.collective = name;
  return true;
}

// "watchdog got stuck for 480 seconds"
bool readStuckWatchdog(const SearchText& text, const SearchText& /*around*/, ErrorReport& report) {
  setTimeout(report, text.part(0, 40).after("stuck for").leadingNumber(), 1);
  return true;
}

// "[1, 2] are the lagging ranks"
bool readLaggingRanks(const SearchText& text, const SearchText& /*around*/, ErrorReport& report) {
  setTimeout(report, std::nullopt, 1);
  report.wait.absentRanks = ranksBefore(text);
  return true;
}

// gloo: "Timed out waiting 1800000ms for recv operation to complete"
bool readGlooWait(const SearchText& text, const SearchText& /*around*/, ErrorReport& report) {
  if (!text.part(0, 60).hasAny({"ms for recv", "ms for send"})) return false;
  setTimeout(report, text.after("waiting").leadingNumber(), 1000);
  return true;
}

// "Ranks 1, 2 failed to pass monitoredBarrier in 2000 ms"
bool readBarrier(const SearchText& text, const SearchText& /*around*/, ErrorReport& report) {
  const SearchText rest = text.after("monitoredBarrier");
  const bool namesRanks = text.startsWith("failed to pass");
  setTimeout(report, rest.after(namesRanks ? "in" : "after").leadingNumber(), 1000);
  report.wait.collective = "monitored_barrier";
  if (namesRanks) report.wait.absentRanks = ranksBefore(text);
  return true;
}

bool readOtherWait(const SearchText& /*text*/, const SearchText& /*around*/, ErrorReport& report) {
  setTimeout(report, std::nullopt, 1);
  return true;
}

// "Timed out after 601 seconds waiting for clients. 1/2 clients joined."
// "in store based barrier on rank: 0, for key: k (world_size=2, worker_count=1, timeout=0:30:00)"
// "The client socket has timed out after 600s while trying to connect"
bool readStartWait(const SearchText& whole, const SearchText& around, ErrorReport& report) {
  const SearchText text = whole.part(0, 200);
  RankWait& wait = report.wait;
  const SearchText time = around.after("timed out after");
  setTimeout(report, time.leadingNumber(), time.part(0, 12).has("ms") ? 1000 : 1);
  wait.isAtStart = true;
  if (const SearchText count = text.after("for clients."); leadingCount(count)) {
    wait.joined = leadingCount(count);
    wait.expected = leadingCount(count.after("/"));
  } else if (text.has("world_size=")) {
    wait.expected = leadingCount(text.after("world_size="));
    wait.joined = leadingCount(text.after(text.has("worker_count=") ? "worker_count=" : "joined="));
  }
  return true;
}

// A wait for a key in PyTorch's store: "wait timeout after 600000ms, keys", or "Socket Timeout".
bool readStoreWait(const SearchText& text, const SearchText& around, ErrorReport& report) {
  const SearchText line(std::string(text.lineSoFar()) + std::string(lineFrom(text)));
  if (!line.hasAny({"store", "RuntimeError: Socket Timeout", "DistNetworkError", "ms, keys"}))
    return false;
  setTimeout(report, text.part(0, 40).after("timeout after").leadingNumber(), 1000);
  if (around.has("ncclUniqueId") && around.has("from [0]")) report.wait.absentRanks = {0};
  return true;
}

bool isNotOfOpenFiles(const SearchText& text, const SearchText& /*around*/,
                      ErrorReport& /*report*/) {
  return !text.part(0, 120).has("open files");
}

// PyTorch raises the same exception for this as for a lost connection.
bool readPortInUse(const SearchText& /*text*/, const SearchText& /*around*/, ErrorReport& report) {
  report.kinds.erase(ErrorKind::PeerGone);
  return false;
}

constexpr ErrorKind kRam = ErrorKind::HostOutOfMemory;
constexpr ErrorKind kShm = ErrorKind::SharedMemoryFull;
constexpr ErrorKind kPageFile = ErrorKind::CommitLimit;
constexpr ErrorKind kWait = ErrorKind::CollectiveTimeout;

constexpr std::array kHostMessages = std::to_array<MessageForm>({
    // Error 1455 most often comes as a CUDA library is loaded, and outweighs that library's name.
    {"WinError 1455", 9, kPageFile},
    {"os error 1455", 9, kPageFile},
    {"error code: <1455>", 9, kPageFile},
    {"The paging file is too small", 9, kPageFile},
    {"DLL load failed", 9, kPageFile, isPageFileInChinese},

    {"workers are out of shared memory", 8, kShm},
    {"insufficient shared memory (shm)", 8, kShm},
    {"unable to write to file </torch_", 8, kShm},
    {"unable to allocate shared memory(shm)", 8, kShm},
    {"unable to open shared memory object </torch_", 8, kShm, isNotOfOpenFiles},
    {"failed to extend /dev/shm/nccl", 8, kShm, readNcclSegment},
    {"while creating shared memory segment", 8, kShm, readNcclSegment},
    {"No space left on device", 8, kShm, readNoSpace},
    {"exceeds /dev/shm size", 8, kShm},

    {"can't allocate memory: you tried", 7, kRam, readRamRequest},
    {"not enough memory: you tried", 7, kRam, readRamRequest},
    {"Unable to allocate", 7, kRam, readArrayRequest},
    {"by allocator cpu", 7, kRam},
    {"by allocator mklcpu", 7, kRam},
    {"allocate CPU buffer", 7, kRam, readRamRequest},
    {"cpu_buffer_type_alloc_buffer: failed", 7, kRam, readRamRequest},
    {"allocate CPU memory", 4, kRam, readRamRequest},
    {"CPU out of memory", 5, kRam},
    {"out of CPU memory", 5, kRam},
    {"requires more system memory", 7, kRam, readModelRequest},
    {"after using all available RAM", 7, kRam},
    {"C error: out of memory", 7, kRam, isNotOfGpu},
    {"out of memory: Kill", 7, kRam, readOomKill},
    {"invoked oom-killer", 7, kRam, readOomKill},
    {"oom-kill:", 7, kRam, readOomKill},
    {"oom-kill event", 7, kRam, readOomKill},
    {"oom_kill event", 7, kRam, readOomKill},
    {"result 'oom-kill'", 7, kRam, readOomKill},
    {"has been killed by the OOM killer", 7, kRam, readOomKill},
    {"OOMKilled", 7, kRam, readOomKill},
    {"Exceeded job memory limit", 7, kRam, readOomKill},
    {"TERM_MEMLIMIT", 7, kRam, readOomKill},
    {"srun: error:", 7, kRam, readSrun},
    {"the node running low on memory", 7, kRam, readRayMonitor},
    {"killed due to memory pressure (OOM)", 6, kRam, readRayMonitor},
    {"RayOutOfMemoryError", 7, kRam, readRayMonitor},
    {"Insufficient memory) Failed to allocate", 5, kRam, readRamRequest},
    {"memory allocation of", 2, kRam, readRustRequest},
    {"Cannot allocate memory", 2, kRam, readErrno},
    {"std::bad_alloc", 2, kRam, isNotOfGpu},
    {"MemoryError", 2, kRam, readMemoryError},

    {"caught collective operation timeout", 4, kWait, readWatchdog},
    {"are the lagging ranks", 3, kWait, readLaggingRanks},
    {"failed to pass monitoredBarrier", 4, kWait, readBarrier},
    {"timed out in monitoredBarrier", 3, kWait, readBarrier},
    {"Timed out waiting", 3, kWait, readGlooWait},
    {"watchdog got stuck for", 3, kWait, readStuckWatchdog},
    {"timed out in blocking wait", 3, kWait, readOtherWait},
    {"due to a collective timeout", 3, kWait, readOtherWait},
    {"WorkNCCL::checkTimeout", 2, kWait, readOtherWait},
    {"Timeout at NCCL work", 3, kWait, readOtherWait},
    {"DEADLINE_EXCEEDED: Barrier timed out", 3, kWait, readOtherWait},
    {"seconds waiting for clients", 3, kWait, readStartWait},
    {"Timed out initializing process group", 3, kWait, readStartWait},
    {"Timed out waiting on barrier", 3, kWait, readStartWait},
    {"client socket has timed out", 3, kWait, readStartWait},
    {"RendezvousTimeoutError", 3, kWait, readStartWait},
    {"wait timeout after", 3, kWait, readStoreWait},
    {"Socket Timeout", 3, kWait, readStoreWait},
    {"closed by remote peer", 0, ErrorKind::PeerGone},
    {"address already in use", 0, ErrorKind::PeerGone, readPortInUse},
    {"gloo", 0, ErrorKind::InCollective},
    {"nccl", 0, ErrorKind::InCollective},
});

}  // namespace

bool readRamRequest(const SearchText& whole, const SearchText& /*around*/, ErrorReport& report) {
  const SearchText text = whole.part(0, 120);
  report.host.requested =
      firstOf({text.after("to allocate").leadingSize(), leadingByteCount(text.after("of size")),
               leadingByteCount(text.after("memory of")), report.host.requested});
  return true;
}

std::span<const MessageForm> hostMessages() { return kHostMessages; }

bool isOfHost(ErrorKind kind) { return kind == kRam || kind == kShm || kind == kPageFile; }

Platform platformIn(std::string_view text) {
  if (containsAny(text, {"/usr/lib/wsl/", "/mnt/c/", "/mnt/d/", "WSL2", "microsoft-standard"}))
    return Platform::Wsl;
  // A drive's letter, as in C:\ or D:/.
  for (size_t at = text.find(':', 1); at != std::string_view::npos; at = text.find(':', at + 1)) {
    const bool isLetter = std::isalpha(static_cast<unsigned char>(text[at - 1])) != 0 &&
                          (at == 1 || contains(" \"'\n(", text.substr(at - 2, 1)));
    if (isLetter && text.find_first_of("\\/", at) == at + 1) return Platform::Windows;
  }
  // PyTorch has these words only there.
  if (contains(squeezed(text), squeezed("DefaultCPUAllocator: not enough memory")))
    return Platform::Windows;
  return containsAny(text, {"WinError", ".dll", "python.exe", "\\site-packages\\", " WDDM "})
             ? Platform::Windows
             : Platform::Unknown;
}

}  // namespace cuwhy
