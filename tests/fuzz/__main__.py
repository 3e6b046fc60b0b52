"""The long run: python -m tests.fuzz SECONDS [SEED [WORD]], with WORD a part of the targets' names."""

import resource
import sys
import tempfile
import time
from pathlib import Path
from random import Random

from tests.fuzz.mutation import mutated, stretched
from tests.fuzz.targets import targets
from tests.fuzz.trial import fault_of

_MOST_MEMORY_BYTES = 2 * 2**30


def main(seconds, seed="0", word=""):
    resource.setrlimit(resource.RLIMIT_AS, (_MOST_MEMORY_BYTES, _MOST_MEMORY_BYTES))
    chosen = {name: (target, target.texts()) for name, target in targets().items() if word in name}
    random, folder, faults, tried = Random(seed), Path(tempfile.mkdtemp(prefix="jobferry-fuzz-")), set(), 0
    # Each gets the same time, and a batch system's commands a fifth as much, as there are so many.
    spent_s = dict.fromkeys(chosen, 0.0)
    while (began := time.process_time()) < float(seconds):
        name = min(spent_s, key=spent_s.get)
        target, texts = chosen[name]
        text = random.choice(random.choice([target.samples, texts]))
        text = stretched(text, random) if random.random() < 0.03 else mutated(text, random)
        fault = fault_of(target, text, folder, most_cpu_s=2)
        spent_s[name] += min(time.process_time() - began, 0.1) * (5 if ":" in name else 1)
        tried += 1
        if fault and fault not in faults:
            faults.add(fault)
            (path := folder / f"fault-{len(faults)}").write_text(text, errors="surrogateescape")
            print(f"{name}: {fault}; the text is in {path}", flush=True)
    print(f"{tried} texts for {len(chosen)} targets; {len(faults)} faults")
    return bool(faults)


sys.exit(main(*sys.argv[1:]))
