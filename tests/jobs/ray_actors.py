"""Two actors, each on a node of its own. The learner runs out of memory."""

import ray
from gpu import MiB, packed, start


class Worker:
    def take(self, size):
        if start().status("cuMemAlloc_v2", packed(""), size * MiB):
            raise RuntimeError("CUDA error: out of memory")


@ray.remote(resources={"alpha": 1})
class Sampler(Worker):
    pass


@ray.remote(resources={"beta": 1})
class Learner(Worker):
    pass


ray.init(address="127.0.0.1:6379")
sampler, learner = Sampler.remote(), Learner.remote()
ray.get([sampler.take.remote(100), learner.take.remote(100)])
ray.get(learner.take.remote(2048))
