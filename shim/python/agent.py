"""Runs inside the job's interpreter, from 3.8 on, and tells the shim what things are called.

It runs between two of the job's own instructions, so it must not call the job's code: no property,
no __getattr__, no __hash__, no __str__. It reads through the base classes' own descriptors, and
keeps no reference to anything that it has seen.
"""

from __future__ import annotations

import atexit
import builtins
import itertools
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import CodeType
    from typing import Any

    # The shim puts all of native.pyi into this module.
    from native import dict_of, send, sources
    from tensors import Tensors

EXCEPTION, EXITING, IDENTITY, UNKNOWN_LAYOUT = 100, 101, 102, 103
RESUMABLE = 0x20 | 0x80 | 0x200  # the flags of generators and coroutines

started = time.monotonic()
Module = type(sys)
identities: dict[str, tuple[str, str]] = {}
unknown_layouts: set[str] = set()
has_ended = False  # an exception has ended the job
callbacks: list[object] = []
# The shim's other files are loaded when they are needed. The job's sys.modules never has them.
loaded = {"native": Module("native")}
vars(loaded["native"]).update(globals())


def load(name: str, *rest: Any) -> Any:
    """The __import__ of those files."""
    if name not in loaded:
        source = sources().get(name)
        if source is None:
            return __import__(name, *rest)
        module = Module(name)
        vars(module)["__builtins__"] = {**vars(builtins), "__import__": load}
        exec(compile(source, "<cuwhy>", "exec"), vars(module))
        loaded[name] = module
    return loaded[name]


def tell(kind: int, address: int, *texts: str) -> None:
    send(kind, address, "\0".join(texts).encode("utf-8", "backslashreplace"))


def class_name(thing: object) -> str:
    return str(type.__dict__["__name__"].__get__(type(thing)))


def name_everything(tensors: Tensors) -> None:
    tensors.name_all()


def name_keepers(tensors: Tensors) -> None:
    handled, last = sys.exc_info()[1], uncaught()
    is_prompt = not has_ended and last is None
    load("keepers").name_keepers(tensors, handled if handled is not None else last, is_prompt)


def files_for(purpose: str) -> list[str]:
    """A framework's folder may have PACKAGE_names.py, PACKAGE_identity.py and PACKAGE_worker.py."""
    parts = {name: name.rpartition("_") for name in sources()}
    return [
        name for name, (own, _, last) in parts.items() if last == purpose and own in sys.modules
    ]


def tell_identity() -> None:
    """A worker may learn its rank, or become an actor, after its first CUDA call."""
    for name in files_for("identity"):
        try:
            found = load(name).identify()
        except (AttributeError, KeyError, TypeError):  # of a version that is laid out otherwise
            continue
        if found and identities.get(name) != found:
            identities[name] = found
            tell(IDENTITY, 0, *found)


def ask_frameworks(question: Callable[[Tensors], None]) -> None:
    tell_identity()
    for name in files_for("names"):
        tensors = None
        try:
            if tensors := load(name).find():
                tensors.ask(question)
        except Exception as error:
            # One from anywhere else is from a signal handler of the job's, which must still get it.
            file = frames_of(error)[0][0]
            if file != "<cuwhy>" and not (tensors and file.endswith(tensors.files_called)):
                raise
            is_of_layout = isinstance(error, (AttributeError, KeyError, TypeError))
            if is_of_layout and name not in unknown_layouts:
                unknown_layouts.add(name)
                tell(UNKNOWN_LAYOUT, 0, name.rpartition("_")[0])


class Task:
    """A job that fails on purpose, over and over, spends a twentieth of its time on each."""

    def __init__(self, question: Callable[[Tensors], None], free_seconds: float) -> None:
        self.question = question
        self.free_seconds = free_seconds
        self.seconds_spent = 0.0
        self.is_due = False

    def run_if_there_is_time(self) -> None:
        self.is_due = self.seconds_spent > self.free_seconds + (time.monotonic() - started) / 20
        if not self.is_due:
            before = time.thread_time()
            ask_frameworks(self.question)
            self.seconds_spent += time.thread_time() - before


tasks = [Task(name_everything, 1), Task(name_keepers, 5)]
on_failure, on_refusal = (task.run_if_there_is_time for task in tasks)
sample = Task(name_everything, 5)
on_sample = sample.run_if_there_is_time
on_new_block = Task(lambda tensors: tensors.name_newest(), 2).run_if_there_is_time


def frames_of(error: BaseException) -> list[tuple[str, str, str]]:
    frames = []
    entry = error.__traceback__
    while entry is not None:
        code = entry.tb_frame.f_code
        frames.append((code.co_filename, str(entry.tb_lineno), code.co_name))
        entry = entry.tb_next
    return frames[::-1]


def message_of(error: BaseException, longest: int = 2000) -> str:
    words = BaseException.__dict__["args"].__get__(error)
    # TensorFlow keeps its message apart.
    words = words or [dict.get(dict_of(error) or {}, "_message")]
    text = " ".join(word for word in words if type(word) is str).replace("\0", " ")
    if len(text) <= longest:
        return text
    # A data loader and a TensorFlow graph put a traceback before the error itself.
    if "(most recent call last):" in text:
        first, *lines = text.splitlines()
        kept = (
            line
            for line in lines
            if line.strip() and line[0] != " " and "(most recent call" not in line
        )
        text = "\n".join([first, *kept])
        if len(text) <= longest:
            return text
    # The start of a key or a URL no longer looks like a secret, so a word that was cut is dropped.
    return text[:longest].rstrip("".join(map(chr, range(0x21, 0x7F))))


def report_ending(error: BaseException | None) -> None:
    global has_ended
    if error is None or issubclass(type(error), SystemExit):
        return
    has_ended = True
    tell_identity()
    earlier: list[BaseException] = [error]
    while len(earlier) < 6:
        before = earlier[-1].__cause__ or earlier[-1].__context__
        if before is None:
            break
        earlier.append(before)
    causes = "\n".join(f"{class_name(e)}: {message_of(e, 300)}" for e in earlier[1:])
    frames = itertools.chain.from_iterable(frames_of(error)[:60])
    tell(EXCEPTION, 0, class_name(error), message_of(error), causes, *frames)
    # After a refusal that no hook saw, nobody has asked for names.
    for task in tasks:
        if task.is_due or (
            task.seconds_spent == 0 and "out of memory" in message_of(error).lower()
        ):
            ask_frameworks(task.question)


def uncaught() -> BaseException | None:
    # Notebooks, debuggers and test runners set these too, for exceptions that they have caught.
    entry = getattr(sys, "last_traceback", None)
    if entry is not None and entry.tb_frame.f_back is None:  # noqa: SIM102
        if not entry.tb_frame.f_code.co_flags & RESUMABLE:
            return getattr(sys, "last_value", None)
    return None


def report_uncaught() -> None:
    report_ending(uncaught())


def at_exit() -> None:
    report_uncaught()
    if sample.seconds_spent == 0 and tasks[0].seconds_spent == 0:
        on_sample()
    tell(EXITING, 0)


def report_from_worker(error: BaseException | None) -> None:
    # torch.multiprocessing calls sys.exit(1) while it handles the worker's exception.
    is_exit = error is not None and issubclass(type(error), SystemExit)
    report_ending(error.__context__ if error is not None and is_exit else error)


def on_unwind(code: CodeType, _offset: int, error: BaseException) -> None:
    if code.co_name == "run":
        caller = sys._getframe(1).f_back
        if caller is not None and caller.f_code.co_name == "_bootstrap":  # noqa: SIM102
            if "multiprocessing" in caller.f_code.co_filename:
                report_from_worker(error)


def watch_worker() -> None:
    """multiprocessing catches its workers' exceptions, so they never become sys.last_value."""
    process = sys.modules.get("multiprocessing.process")
    if process is None:
        return
    if process.parent_process() is None:
        # A spawned worker first imports the job's modules. It drops this object when it begins.
        current = process.current_process()
        if "_inheriting" in (dict_of(current) or {}):
            callbacks.append(sys.modules["weakref"].ref(current, lambda _: watch_worker()))
        return
    for name in files_for("worker"):
        load(name).watch(report_ending)
    monitoring = getattr(sys, "monitoring", None)
    if monitoring is None:
        # Before 3.12, finalizers run while the exception is still on its way out.
        finalize = sys.modules["multiprocessing.util"].Finalize
        finalize(None, lambda: report_from_worker(sys.exc_info()[1]), exitpriority=1000)
        return
    for tool in (4, 3):
        if monitoring.get_tool(tool) in (None, "cuwhy"):
            if monitoring.get_tool(tool) is None:
                monitoring.use_tool_id(tool, "cuwhy")
            monitoring.register_callback(tool, monitoring.events.PY_UNWIND, on_unwind)
            monitoring.set_events(tool, monitoring.events.PY_UNWIND)
            return


atexit.register(at_exit)
tell_identity()
watch_worker()
if "multiprocessing.util" in sys.modules:
    sys.modules["multiprocessing.util"].register_after_fork(watch_worker, lambda watch: watch())
