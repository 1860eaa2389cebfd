// What only the interpreter knows: the names of modules and tensors, and the exception that ends a
// process. A hook may not take the GIL, so it leaves a pending call; the interpreter then runs
// agent.py in its main thread, as it would a signal handler.
#pragma once

namespace cuwhy {

// These do nothing in a process without Python.
void startAgent();
// After a refusal, the agent also searches for the reference that keeps each tensor.
void askForNames(bool wasRefusedMemory = false);
// After that: the refused call returns as usual, so any exception of the job's is an earlier one.
void noteUnraisedRefusal();
// For what a framework has just made, and only the interpreter can describe.
void askForNewestNames();

// A job that does not fail is asked for names at its second backward pass, or else when it first
// reads from the GPU. The first is false once it need not be called again.
bool noteBackwardPass();
void noteDeviceRead();

// For a process that may never make a hooked call: has an uncaught exception recorded if it speaks
// of the GPU. This costs one atexit function, and loads no agent.
void watchForExceptions() noexcept;

}  // namespace cuwhy
