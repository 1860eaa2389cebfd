// A cuBLAS that tells no version, and whose one GEMM always fails.
constexpr int kInternalError = 14;

extern "C" int cublasGemmEx() { return kInternalError; }
