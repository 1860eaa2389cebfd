"""What looks like trouble from some way off, and is not."""

import pytest
from support import verdict_of

SET_UP = """
        import collections, random
        model = nn.Sequential(nn.Linear(512, 2048), nn.ReLU(), nn.Linear(2048, 512)).cuda()
        optimizer = torch.optim.Adam(model.parameters())
        def backward(batch=32, length=64):
            outputs = model(torch.randn(batch, length, 512, device='cuda'))
            outputs.sum().backward()
            return outputs.detach()
        def step(*sizes):
            outputs = backward(*sizes)
            optimizer.step()
            optimizer.zero_grad()
            return outputs
"""
JOBS = {
    "a queue that fills": """
        queue = collections.deque(maxlen=25)
        for _ in range(50):
            queue.append(step())
    """,
    "a cache that stops taking": """
        cache, chance = {}, random.Random(0)
        for _ in range(120):
            key = chance.randrange(20)
            if key not in cache:
                cache[key] = torch.zeros(MiB, device='cuda')
            step()
    """,
    "varying lengths": """
        chance = random.Random(0)
        for _ in range(60):
            last = step(32, chance.randrange(16, 400))
    """,
    "rising lengths": """
        for length in range(16, 400, 8):
            last = step(32, length)
    """,
    "gradient accumulation": """
        for _ in range(6):
            pieces = [backward() for _ in range(8)]
            optimizer.step()
            optimizer.zero_grad()
    """,
    "a batch-size finder": """
        batch = 8192
        while True:
            try:
                step(batch)
                break
            except torch.OutOfMemoryError:
                batch //= 2
        for _ in range(10):
            step(batch // 2)
    """,
    "an evaluation that gathers its results": """
        for _ in range(3):
            step()
            with torch.no_grad():
                results = torch.cat([model(torch.randn(99, 512, device='cuda')) for _ in range(20)])
    """,
}


@pytest.mark.parametrize("name", JOBS)
def test_no_verdict_and_no_warning(cuwhy, name):
    result = cuwhy.torch_job(SET_UP + JOBS[name], gpu="2G")
    report = cuwhy.explain()
    assert (verdict_of(report), report["warnings"]) == (("none", "proven"), []), result.stderr
    assert (report["recovered"] > 0) == ("finder" in name)


def test_a_probe_that_was_refused_is_not_blamed_for_a_later_error(cuwhy):
    cuwhy.job("""
        cuda = start()
        assert cuda.status('cuMemAlloc_v2', packed(''), 4096 * MiB) == OUT_OF_MEMORY
        cuda.get('cuMemAlloc_v2', MiB)
        open('missing.txt')
    """)
    report = cuwhy.explain()
    assert (verdict_of(report)[0], report["recovered"]) == ("not-cuda", 1)
