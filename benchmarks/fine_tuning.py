"""Fine-tune on 50 frames of Halmstad's train clips, and score single frames of its test clips.

python benchmarks/fine_tuning.py data/halmstad
"""

import itertools
import sys
import time
from dataclasses import replace

import faintspot as fs

FRAME_COUNT = 50
TEST_FRAME_STEP = 20


def select_frames(dataset, start, stop, step):
    """Return some frames of each clip, kept together so that validation is by clip."""
    samples = tuple(
        replace(clip, frames=list(itertools.islice(clip.frames(), start, stop, step)).__iter__)
        for clip in dataset.samples
    )
    return replace(dataset, samples=samples)


def main(directory):
    clips, clip_count = fs.open_dataset(directory, "train"), FRAME_COUNT // 2
    samples = tuple(clips.samples[i * len(clips) // clip_count] for i in range(clip_count))
    training = select_frames(replace(clips, samples=samples), 50, 201, 150)
    test = select_frames(fs.open_dataset(directory, "test"), 0, None, TEST_FRAME_STEP)
    start_time = time.perf_counter()
    tuned = fs.fit(training, start="cascade")
    print(f"{tuned.provenance['data']}: {time.perf_counter() - start_time:.0f} s\n")
    print("| Model | Recall | Precision | F1 | False a frame |\n|---|--:|--:|--:|--:|")
    shipped = fs.load().model
    models = {"Shipped": shipped, "Shipped, at `--threshold 0.5`": replace(shipped, threshold=0.5)}
    for name, model in (models | {"Fine-tuned": tuned}).items():
        result = fs.evaluate(model, test, single_frames=True)
        metrics = (result.recall, result.precision, result.f1, result.false_per_frame)
        print(f"| {name} | {' | '.join(f'{metric:.2f}' for metric in metrics)} |")


if __name__ == "__main__":
    main(sys.argv[1])
