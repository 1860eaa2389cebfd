#include "errors/device_messages.h"

#include <cuda.h>

#include <array>
#include <charconv>

#include "errors/kernel_context.h"
#include "errors/messages.h"

namespace cuwhy {
namespace {

// For a message that gives no figure, since its kernels always need the same.
template <int kLeast>
bool needs(const SearchText& /*text*/, const SearchText& /*around*/, ErrorReport& report) {
  report.capabilities.least = kLeast;
  return true;
}

// xFormers lists why each of its kernels does not fit, and a kernel for later GPUs never does.
bool readXformers(const SearchText& text, const SearchText& around, ErrorReport& report) {
  if (around.has("with CUDA support") || !text.part(0, 60).has("too new")) return false;
  report.capabilities.gpu = leadingCapability(text.after("capability"));
  return true;
}

// The capability that a compiler was asked for, and does not know.
bool readUnknownTarget(const SearchText& text, const SearchText& around, ErrorReport& report) {
  const SearchText head = text.part(0, 60);
  for (const SearchText& at : {head.after("architecture"), head.after("CUDA arch"),
                               head.after("GPU SM"), around.after("Value 'sm")}) {
    if (!report.capabilities.gpu) report.capabilities.gpu = leadingCapability(at);
  }
  return true;
}

// "expecting compute 8.6 got compute 7.5": the first is the GPU's.
bool readEngineTarget(const SearchText& text, const SearchText& /*around*/, ErrorReport& report) {
  const auto built = leadingCapability(text.after("got compute"));
  report.capabilities = {leadingCapability(text.after("expecting compute")), built, built};
  report.kinds.insert(ErrorKind::EngineMismatch);
  return true;
}

// "out of resource: shared memory, Required: 147456, Hardware limit: 65536". torch.compile puts the
// kernel's name in the place of shared memory.
bool readTritonResource(const SearchText& text, const SearchText& /*around*/, ErrorReport& report) {
  const SearchText name = text.before("Required");
  report.resource = name.has("threads")         ? KernelResource::Threads
                    : name.has("tensor memory") ? KernelResource::TensorMemory
                                                : KernelResource::SharedMemory;
  report.resourceNeeded = countAfter(text, "Required:");
  report.resourceLimit = countAfter(text, "Hardware limit:");
  return name.size() < 120;
}

// "uses too much shared data (0x10000 bytes, 0xc000 max)"
bool readPtxasResource(const SearchText& text, const SearchText& /*around*/, ErrorReport& report) {
  const auto hexadecimalAfter = [&](const char* lead) {
    const std::string_view digits = text.after(lead).text();
    uint64_t number = 0;
    std::from_chars(digits.data(), digits.data() + digits.size(), number, 16);
    return number != 0 ? std::optional(number) : std::nullopt;
  };
  report.resource = KernelResource::SharedMemory;
  report.resourceNeeded = hexadecimalAfter("(0x");
  report.resourceLimit = hexadecimalAfter(", 0x");
  return true;
}

// "block: [0,0,0], thread: [3,0,0] Assertion `...` failed"
bool readKernelAssertion(const SearchText& text, const SearchText& /*around*/,
                         ErrorReport& report) {
  report.status = CUDA_ERROR_ASSERT;
  return text.part(0, 40).has("Assertion");
}

constexpr std::array kDeviceMessages = std::to_array<MessageForm>({
    {"], thread: [", 9, ErrorKind::None, readKernelAssertion},
    standsFor("error: misaligned address", 9, CUDA_ERROR_MISALIGNED_ADDRESS),
    {"device >= 0 && device < num_gpus", 6, ErrorKind::InvalidDevice},
    {"AssertionError: Invalid device id", 6, ErrorKind::InvalidDevice},

    // No GPU, for a reason that the message does not give.
    {"torch.cuda.is_available() is False", 0, ErrorKind::CudaUnavailable},
    {"deserialize object on a CUDA device", 0, ErrorKind::CheckpointNeedsGpu},
    unavailable("Torch is not able to use GPU"),
    unavailable("no GPUs found!"),                  // PyTorch's NCCL backend
    unavailable("No supported gpu backend found"),  // Lightning
    unavailable("0 active drivers ([])"),           // Triton
    unavailable("Cannot access accelerator device when none"),
    {"could not select device driver", 5, ErrorKind::DriverMissing},  // Docker
    {"has no attribute '_cuda_setDevice", 3, ErrorKind::BuildWithoutCuda},
    {"not linked with support for cuda", 3, ErrorKind::BuildWithoutCuda},
    errorOrWarning("not compiled with CUDA support", 3, ErrorKind::PackageWithoutCuda),
    errorOrWarning("not compiled with GPU support", 3, ErrorKind::PackageWithoutCuda),
    {"unsatisfied condition: cuda>=", 6, ErrorKind::DriverTooOld},  // NVIDIA's container runtime

    // A driver that is there, and does not work.
    {"call to cuInit", 0, ErrorKind::AtStart},
    {"cudaGetDeviceCount", 0, ErrorKind::AtStart},
    {"CUDA initialization", 0, ErrorKind::AtStart},
    {"Driver/library version mismatch", 6, ErrorKind::DriverPartsDiffer},
    {"NVRM: API mismatch", 6, ErrorKind::DriverPartsDiffer},
    {"couldn't communicate with the NVIDIA driver", 5, ErrorKind::DriverNotLoaded},
    {"CUDA unknown error - this may be due", 5, ErrorKind::DriverDidNotStart},  // PyTorch
    {"CUDA driver initialization failed", 5, ErrorKind::DriverDidNotStart},
    {"GPU has fallen off the bus", 9, ErrorKind::GpuLost},
    {"Unable to determine the device handle for GPU", 9, ErrorKind::GpuLost},

    // A build with no kernels for the GPU.
    {"PyTorch no longer supports this GPU", 2, ErrorKind::NoKernelsForGpu},
    {"capability supported by this version of PyTorch", 2, ErrorKind::NoKernelsForGpu},
    {"CCs this version of PyTorch was built for", 2, ErrorKind::NoKernelsForGpu},
    {", but was built for sm", 9, ErrorKind::NoKernelsForGpu},  // PyTorch's attention
    {"your GPU has capability", 5, ErrorKind::NoKernelsForGpu, readXformers},
    {"is generated on an incompatible device", 8, ErrorKind::NoKernelsForGpu, readEngineTarget},
    {"Target GPU SM", 8, ErrorKind::NoKernelsForGpu, readUnknownTarget},  // TensorRT
    {"Unsupported SM: 0x", 8, ErrorKind::NoKernelsForGpu},
    {"Unsupported gpu architecture", 7, ErrorKind::CompilerLacksGpu, readUnknownTarget},  // nvcc
    {"is not defined for option 'gpu-", 7, ErrorKind::CompilerLacksGpu, readUnknownTarget},
    {"invalid value for --gpu-architecture", 7, ErrorKind::CompilerLacksGpu},  // NVRTC
    {"Unknown CUDA arch (", 7, ErrorKind::CompilerLacksGpu, readUnknownTarget},

    // A kernel or a type that needs a later GPU.
    errorOrWarning("only supports Ampere GPUs or newer", 7, ErrorKind::AttentionNeedsLaterGpu,
                   needs<80>),
    errorOrWarning("Expected is_sm80 || is_sm90 to be true", 7, ErrorKind::AttentionNeedsLaterGpu,
                   needs<80>),
    errorOrWarning("too old to be supported by the triton", 7, ErrorKind::NeedsLaterGpu, needs<70>),
    errorOrWarning("SGLang only supports sm75 and above", 7, ErrorKind::NeedsLaterGpu, needs<75>),
    errorOrWarning("FlashInfer requires GPUs with sm75", 7, ErrorKind::NeedsLaterGpu, needs<75>),
    errorOrWarning("devices with compute capability", 5, ErrorKind::NeedsLaterGpu,
                   readLeastCapability),
    errorOrWarning("requires compute capability", 5, ErrorKind::NeedsLaterGpu, readLeastCapability),
    errorOrWarning("only on GPUs with compute capability", 5, ErrorKind::NeedsLaterGpu,
                   readLeastCapability),
    {"requires .target sm", 7, ErrorKind::NeedsLaterGpu, readLeastCapability},  // ptxas
    errorOrWarning("supported on GPUs with compute capability", 7, ErrorKind::TypeNeedsLaterGpu,
                   readLeastCapability),
    errorOrWarning("CUDA Device does not support bfloat16", 7, ErrorKind::TypeNeedsLaterGpu,
                   needs<80>),
    errorOrWarning("fp8e4nv not supported in this architecture", 7, ErrorKind::TypeNeedsLaterGpu,
                   needs<89>),
    errorOrWarning("fp8e4nv data type is not supported on CUDA arch", 7,
                   ErrorKind::TypeNeedsLaterGpu, needs<89>),
    {"setup doesn't support bf16/gpu", 5, ErrorKind::TypeUnfitForDevice},  // Transformers
    {"float16 compute type, but the target device or", 5,
     ErrorKind::TypeUnfitForDevice},  // CTranslate2

    {"sizes are powers of two when computing in half", 7, ErrorKind::HalfFftSize},
    {"FlashAttention only support fp16 and bf16", 7, ErrorKind::NeedsHalfType},

    errorOrWarning("out of resource:", 7, ErrorKind::KernelTooLarge, readTritonResource),
    {"uses too much shared data", 7, ErrorKind::KernelTooLarge, readPtxasResource},

    {"Expected all tensors to be on the same device", 0, ErrorKind::MixedDevices},
    {"FloatTensor) should be the same", 0, ErrorKind::MixedDevices},
    {"cannot be accessed from Triton", 0, ErrorKind::MixedDevices},
    {"Use Tensor.cpu() to copy the tensor", 0, ErrorKind::MixedDevices},
});

}  // namespace

bool readLeastCapability(const SearchText& text, const SearchText& /*around*/,
                         ErrorReport& report) {
  for (const char* lead : {"at least", "capability is", "capability", ".target"}) {
    const auto least = leadingCapability(text.part(0, 100).after(lead));
    if (!least) continue;
    report.capabilities.least = least;
    return true;
  }
  return false;
}

std::optional<uint64_t> countAfter(const SearchText& text, const char* lead) {
  const auto number = text.after(lead).leadingNumber();
  return number ? std::optional(static_cast<uint64_t>(*number)) : std::nullopt;
}

std::span<const MessageForm> deviceMessages() { return kDeviceMessages; }

}  // namespace cuwhy
