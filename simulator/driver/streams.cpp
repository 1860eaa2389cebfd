// Streams, events and graph capture. All work is done as soon as it is asked for.
#include <algorithm>
#include <chrono>
#include <thread>

#include "simulator/driver/state.h"

using namespace cuwhy::sim;

struct CUgraph_st {
  size_t nodes = 0;
};

struct Capture {
  cuuint64_t id;
  CUstreamCaptureMode mode;
  CUstream origin;
  std::thread::id thread = std::this_thread::get_id();
  CUgraph graph = new CUgraph_st;
  bool isInvalidated = false;
  bool isOpen = true;
};

struct CUstream_st {
  unsigned flags = 0;
  int priority = 0;
  CUcontext context = nullptr;
  std::shared_ptr<Capture> capture;
};

struct CUevent_st {
  std::chrono::steady_clock::time_point recorded;
  std::shared_ptr<Capture> capture;
};

namespace {

thread_local CUstreamCaptureMode threadMode = CU_STREAM_CAPTURE_MODE_GLOBAL;

auto& openCaptures() {
  static auto* const captures = new std::vector<std::shared_ptr<Capture>>;
  return *captures;
}

bool isDefault(CUstream stream) {
  return stream == nullptr || stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD;
}

std::shared_ptr<Capture> captureOf(CUstream stream) {
  return !isDefault(stream) && stream->capture && stream->capture->isOpen ? stream->capture
                                                                          : nullptr;
}

CUresult ruin(Capture& capture) {
  capture.isInvalidated = true;
  return refuse(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "that call is not allowed during a capture");
}

CUresult waitFor(const std::shared_ptr<Capture>& capture) {
  if (capture && capture->isOpen) return ruin(*capture);
  trimPoolsToThresholds();
  return CUDA_SUCCESS;
}

}  // namespace

bool cuwhy::sim::isCapturing(CUstream stream) { return captureOf(stream) != nullptr; }

CUresult cuwhy::sim::checkNoCapture() {
  if (threadMode == CU_STREAM_CAPTURE_MODE_RELAXED) return CUDA_SUCCESS;
  for (const auto& capture : openCaptures()) {
    const bool isOwn = capture->thread == std::this_thread::get_id();
    const bool bothGlobal =
        capture->mode == CU_STREAM_CAPTURE_MODE_GLOBAL && threadMode == capture->mode;
    if (isOwn ? capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED : bothGlobal) return ruin(*capture);
  }
  return CUDA_SUCCESS;
}

CUresult cuStreamCreateWithPriority(CUstream* stream, unsigned flags, int priority) {
  ENTER(Context);
  if (stream == nullptr) return CUDA_ERROR_INVALID_VALUE;
  return answer(stream, new CUstream_st{flags, priority, currentContext()});
}

CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
  RETURN_FAULT(CUresult);
  return cuStreamCreateWithPriority(stream, flags, 0);
}

CUresult cuStreamDestroy_v2(CUstream stream) {
  ENTER(Init);
  if (isDefault(stream)) return CUDA_ERROR_INVALID_HANDLE;
  delete stream;
  return CUDA_SUCCESS;
}

CUresult cuStreamGetPriority(CUstream stream, int* priority) {
  ENTER(Context);
  return answer(priority, isDefault(stream) ? 0 : stream->priority);
}

CUresult cuStreamGetFlags(CUstream stream, unsigned* flags) {
  ENTER(Context);
  return answer(flags, isDefault(stream) ? 0 : stream->flags);
}

CUresult cuStreamGetCtx(CUstream stream, CUcontext* context) {
  ENTER(Context);
  return answer(context, isDefault(stream) ? currentContext() : stream->context);
}

CUresult cuStreamSynchronize(CUstream stream) {
  ENTER(Context);
  return waitFor(captureOf(stream));
}

CUresult cuStreamQuery(CUstream stream) {
  ENTER(Context);
  const auto capture = captureOf(stream);
  return capture ? ruin(*capture) : CUDA_SUCCESS;
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned /*flags*/) {
  ENTER(Context);
  if (event == nullptr) return CUDA_ERROR_INVALID_HANDLE;
  if (!isDefault(stream) && event->capture && event->capture->isOpen) {
    stream->capture = event->capture;
  }
  return CUDA_SUCCESS;
}

CUresult cuLaunchHostFunc(CUstream stream, CUhostFn function, void* argument) {
  {
    ENTER(Context);
    if (isCapturing(stream)) return CUDA_SUCCESS;
  }
  function(argument);
  return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent* event, unsigned /*flags*/) {
  ENTER(Context);
  if (event == nullptr) return CUDA_ERROR_INVALID_VALUE;
  return answer(event, new CUevent_st);
}

CUresult cuEventDestroy_v2(CUevent event) {
  ENTER(Init);
  if (event == nullptr) return CUDA_ERROR_INVALID_HANDLE;
  delete event;
  return CUDA_SUCCESS;
}
SAME_AS(cuEventDestroy, cuEventDestroy_v2);

CUresult cuEventRecord(CUevent event, CUstream stream) {
  ENTER(Context);
  if (event == nullptr) return CUDA_ERROR_INVALID_HANDLE;
  *event = {std::chrono::steady_clock::now() + std::chrono::seconds(slowKernels),
            captureOf(stream)};
  return CUDA_SUCCESS;
}
SAME_AS(cuEventRecordWithFlags, cuEventRecord);

CUresult cuEventQuery(CUevent event) {
  ENTER(Context);
  return event != nullptr ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
}

CUresult cuEventSynchronize(CUevent event) {
  ENTER(Context);
  return event != nullptr ? waitFor(event->capture) : CUDA_ERROR_INVALID_HANDLE;
}

// Never zero: tuners divide by it.
CUresult cuEventElapsedTime_v2(float* milliseconds, CUevent start, CUevent end) {
  ENTER(Context);
  if (start == nullptr || end == nullptr) return CUDA_ERROR_INVALID_HANDLE;
  const std::chrono::duration<float, std::milli> elapsed = end->recorded - start->recorded;
  return answer(milliseconds, std::max(elapsed.count(), 0.01F));
}
SAME_AS(cuEventElapsedTime, cuEventElapsedTime_v2);

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  if (mode == nullptr) return CUDA_ERROR_INVALID_VALUE;
  std::swap(*mode, threadMode);
  return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture_v2(CUstream stream, CUstreamCaptureMode mode) {
  ENTER(Context);
  if (isDefault(stream)) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  if (isCapturing(stream)) return CUDA_ERROR_ILLEGAL_STATE;
  static cuuint64_t lastId = 0;
  stream->capture = std::make_shared<Capture>(Capture{++lastId, mode, stream});
  openCaptures().push_back(stream->capture);
  return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  ENTER(Context);
  const auto capture = captureOf(stream);
  if (!capture) return CUDA_ERROR_ILLEGAL_STATE;
  if (capture->origin != stream) return CUDA_ERROR_STREAM_CAPTURE_UNMATCHED;
  capture->isOpen = false;
  std::erase(openCaptures(), capture);
  answer(graph, capture->isInvalidated ? nullptr : capture->graph);
  return capture->isInvalidated ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED : CUDA_SUCCESS;
}

CUresult cuStreamGetCaptureInfo_v3(CUstream stream, CUstreamCaptureStatus* status, cuuint64_t* id,
                                   CUgraph* graph, const CUgraphNode** dependencies,
                                   const CUgraphEdgeData** edges, size_t* dependencyCount) {
  ENTER(Context);
  const auto capture = captureOf(stream);
  if (!capture) return answer(status, CU_STREAM_CAPTURE_STATUS_NONE);
  answer(id, capture->id);
  answer(graph, capture->graph);
  answer(dependencies, nullptr);
  answer(edges, nullptr);
  answer(dependencyCount, 0);
  return answer(status, capture->isInvalidated ? CU_STREAM_CAPTURE_STATUS_INVALIDATED
                                               : CU_STREAM_CAPTURE_STATUS_ACTIVE);
}

extern "C" CUresult cuStreamGetCaptureInfo_v2(CUstream stream, CUstreamCaptureStatus* status,
                                              cuuint64_t* id, CUgraph* graph,
                                              const CUgraphNode** dependencies, size_t* count) {
  return cuStreamGetCaptureInfo_v3(stream, status, id, graph, dependencies, nullptr, count);
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  return cuStreamGetCaptureInfo_v2(stream, status, nullptr, nullptr, nullptr, nullptr);
}

void cuwhy::sim::addToCapture(CUstream stream) {
  if (const auto capture = captureOf(stream)) ++capture->graph->nodes;
}

CUresult cuGraphCreate(CUgraph* graph, unsigned /*flags*/) {
  ENTER(Init);
  return graph != nullptr ? answer(graph, new CUgraph_st) : CUDA_ERROR_INVALID_VALUE;
}

// Every function that adds a node begins with these two parameters.
CUresult cuGraphAddEmptyNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* /*dependencies*/,
                             size_t /*count*/) {
  ENTER(Init);
  if (graph == nullptr) return CUDA_ERROR_INVALID_VALUE;
  ++graph->nodes;
  return answer(node, reinterpret_cast<CUgraphNode>(graph));
}
SAME_AS(cuGraphAddNode, cuGraphAddEmptyNode);
SAME_AS(cuGraphAddNode_v2, cuGraphAddEmptyNode);
SAME_AS(cuGraphAddKernelNode, cuGraphAddEmptyNode);
SAME_AS(cuGraphAddKernelNode_v2, cuGraphAddEmptyNode);
SAME_AS(cuGraphAddMemcpyNode, cuGraphAddEmptyNode);
SAME_AS(cuGraphAddMemsetNode, cuGraphAddEmptyNode);
SAME_AS(cuGraphAddChildGraphNode, cuGraphAddEmptyNode);

CUresult cuGraphNodeGetType(CUgraphNode node, CUgraphNodeType* type) {
  ENTER(Init);
  return node != nullptr ? answer(type, CU_GRAPH_NODE_TYPE_KERNEL) : CUDA_ERROR_INVALID_VALUE;
}

// A node has no parameters here, so there is nothing to update.
CUresult cuGraphExecChildGraphNodeSetParams(CUgraphExec executable, CUgraphNode /*node*/,
                                            CUgraph /*child*/) {
  ENTER(Init);
  return executable != nullptr ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}
SAME_AS(cuGraphExecNodeSetParams, cuGraphExecChildGraphNodeSetParams);
SAME_AS(cuGraphExecKernelNodeSetParams, cuGraphExecChildGraphNodeSetParams);
SAME_AS(cuGraphExecKernelNodeSetParams_v2, cuGraphExecChildGraphNodeSetParams);
SAME_AS(cuGraphExecMemcpyNodeSetParams, cuGraphExecChildGraphNodeSetParams);
SAME_AS(cuGraphExecMemsetNodeSetParams, cuGraphExecChildGraphNodeSetParams);

CUresult cuGraphExecUpdate_v2(CUgraphExec executable, CUgraph graph,
                              CUgraphExecUpdateResultInfo* result) {
  ENTER(Init);
  if (executable == nullptr || graph == nullptr) return CUDA_ERROR_INVALID_VALUE;
  return answer(result, CUgraphExecUpdateResultInfo{});
}

// The nodes are only counted, so the handles given out lead nowhere.
CUresult cuGraphGetNodes(CUgraph graph, CUgraphNode* nodes, size_t* count) {
  ENTER(Init);
  if (graph == nullptr || count == nullptr) return CUDA_ERROR_INVALID_VALUE;
  *count = nodes != nullptr ? std::min(*count, graph->nodes) : graph->nodes;
  if (nodes != nullptr) std::fill_n(nodes, *count, reinterpret_cast<CUgraphNode>(graph));
  return CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* executable, CUgraph graph,
                                     unsigned long long /*flags*/) {
  ENTER(Context);
  if (graph == nullptr || executable == nullptr) return CUDA_ERROR_INVALID_VALUE;
  return answer(executable, reinterpret_cast<CUgraphExec>(new CUgraph_st(*graph)));
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream /*stream*/) {
  ENTER(Context);
  return executable != nullptr ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGraphDestroy(CUgraph graph) {
  ENTER(Init);
  delete graph;
  return CUDA_SUCCESS;
}
SAME_AS(cuGraphExecDestroy, cuGraphDestroy);
