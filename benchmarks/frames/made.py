"""Makes frames and a video out of PlanktonSet's and ZooLake's single images.

They have uneven light that flickers, noise, dirt that is there from the start, and particles that
stick on the way. No image is chosen or left out by its looks. An organism's true box is that of the
pixels which differ from its own image's background by `_INK` grey levels.
"""

from pathlib import Path

import cv2
import numpy as np
import polars as pl

from benchmarks import harness

SHAPE, _INK, _LONGEST = (1200, 1600), 20, 500
_DIRT, _NOISE, _FLICKER = 25, 2.0, 0.015


class Camera:
    """PlanktonSet's images are dark on light, and ZooLake's are light on dark and in colour."""

    def __init__(self, source, rng, shape=SHAPE):
        self.dark, self.rng, self.shape = source == "zoolake", rng, shape
        down, across = np.meshgrid(*(np.linspace(-1, 1, n) for n in shape), indexing="ij")
        x, y, tilt = rng.uniform(-0.4, 0.4, 3)
        light = 1 - 0.14 * ((across - x) ** 2 + (down - y) ** 2) + 0.2 * tilt * across
        self.light = (light / light.max()).astype(np.float32)[..., None]
        self.dirt = np.zeros((*shape, 3 if self.dark else 1), np.float32)
        for _ in range(_DIRT):
            speck, angle = np.zeros((61, 61), np.float32), rng.uniform(0, 180)
            axes = rng.integers(3, (25, 10)).tolist()
            cv2.ellipse(speck, (30, 30), axes, angle, 0, 360, rng.uniform(0.3, 0.8), -1)
            speck = cv2.GaussianBlur(speck, (0, 0), rng.uniform(0.7, 2.5))[..., None]
            lay(self.dirt, speck, *rng.integers(0, np.array(shape[::-1]) - 61))
        # One large field of noise, of which each frame gets another window.
        larger = (shape[0] + 200, shape[1] + 200, self.dirt.shape[2])
        self.noise = rng.normal(0, _NOISE, larger).astype(np.float32)

    def ink_of(self, path):
        """An image as how much it hides or adds, from 0 to 1, and its true box."""
        if self.dark:
            ink = cv2.imread(path).astype(np.float32)
        else:
            ink = 255 - cv2.imread(path, cv2.IMREAD_GRAYSCALE)[..., None].astype(np.float32)
        strength = ink.max(2)
        return ink / 255, cv2.boundingRect((strength >= min(_INK, strength.max())).view(np.uint8))

    def photograph(self, ink):
        gain = self.light * np.float32(self.rng.normal(1, _FLICKER))
        pixels = gain * (14 + 241 * ink if self.dark else 225 * (1 - 0.95 * ink))
        y, x = self.rng.integers(200, size=2)
        pixels += self.noise[y : y + self.shape[0], x : x + self.shape[1]]
        return pixels.clip(0, 255).astype(np.uint8)


def lay(canvas, ink, x, y):
    """Put `ink` on a canvas, as far as that goes."""
    left, top = max(-x, 0), max(-y, 0)
    under = canvas[max(y, 0) : max(y + len(ink), 0), max(x, 0) : max(x + ink.shape[1], 0)]
    own = ink[top : top + under.shape[0], left : left + under.shape[1]]
    under += own * (1 - under)


def images(source, dev):
    """Images that `classifier_labels` lacks, of up to `_LONGEST` pixels, in a random order."""
    rows = _with_split(source).filter(split="val" if dev else "test")
    for row in rows.sample(fraction=1, shuffle=True, seed=0).iter_rows(named=True):
        if max(cv2.imread(row["image"], cv2.IMREAD_GRAYSCALE).shape) <= _LONGEST:
            yield row


def _with_split(source):
    rows = harness.rows(source)
    if "split" in rows:
        return rows
    day = rows["time"].str.head(10).rank("dense") % 5
    return rows.with_columns(split=day.replace_strict({0: "test", 1: "val"}, default="train"))


def classifier_labels(source):
    return _with_split(source).filter(split="train").select("image", "label")


def flow(source, folder, frames, dev=False, each=10, apart=True):
    """Write frames with so many organisms in each, which may lie `apart`. Returns their boxes."""
    rng, truth, stuck = np.random.default_rng(int(dev)), [], []
    camera, waiting = Camera(source, rng), images(source, dev)
    Path(folder).mkdir(parents=True, exist_ok=True)
    for number in range(frames):
        canvas, path = camera.dirt.copy(), Path(folder, f"{number:04}.jpg")
        stuck = [entry for entry in stuck if entry[0] > number]
        taken = [(x, y, *ink.shape[1::-1]) for _, ink, x, y in stuck]
        for _, ink, x, y in stuck:
            lay(canvas, ink, x, y)
        for _ in range(each):
            ink, (left, top, width, height) = camera.ink_of((row := next(waiting))["image"])
            taken.append(place := _free_place(ink.shape[1::-1], taken * apart, rng))
            lay(canvas, ink, *place[:2])
            box = place[0] + left, place[1] + top, width, height
            truth.append((str(path), *box, row["label"], row["image"]))
            if rng.random() < 0.01:
                stuck.append((number + rng.integers(2, 30), ink, *place[:2]))
        cv2.imwrite(path, camera.photograph(canvas), [cv2.IMWRITE_JPEG_QUALITY, 95])
    return pl.DataFrame(truth, ["frame", *BOX, "label", "image"], orient="row")


BOX = ["x", "y", "width", "height"]


def _free_place(size, taken, rng):
    others = np.array(taken).reshape(-1, 4)
    while True:
        corner = rng.integers(2, np.array(SHAPE[::-1]) - size - 2)
        apart = (corner > others[:, :2] + others[:, 2:]) | (corner + size < others[:, :2])
        if apart.any(1).all():
            return (*corner.tolist(), *size)


def video(source, path, animals, dev=False):
    """Animals swim through, each at its own speed and on a wavy course, and some cross.

    Returns each one's box in every frame in which its middle shows.
    """
    rng, shape = np.random.default_rng(2 + int(dev)), (900, 1200)
    camera, waiting, swimmers = Camera(source, rng, shape), images(source, dev), []
    for number in range(animals):
        ink, box = camera.ink_of((row := next(waiting))["image"])
        start, speed = round(6 * number + rng.uniform(0, 6)), rng.uniform(14, 40)
        steps = np.arange(int((shape[1] + ink.shape[1]) / speed) + 1)
        x = steps * speed - ink.shape[1]
        sway = rng.uniform(0, 40) * np.sin(steps / rng.uniform(3, 10) + rng.uniform(0, 6))
        y = rng.uniform(45, shape[0] - len(ink) - 45) + sway
        swimmers.append((start, np.c_[x, y].astype(int), ink, box, row))
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), 20, shape[::-1])
    truth = []
    for frame in range(max(start + len(course) for start, course, *_ in swimmers) + 2):
        canvas = camera.dirt.copy()
        for number, (start, course, ink, (left, top, *size), row) in enumerate(swimmers):
            if 0 <= frame - start < len(course):
                x, y = course[frame - start].tolist()
                lay(canvas, ink, x, y)
                if 0 <= x + left + size[0] / 2 < shape[1]:
                    truth.append(
                        (number, frame, x + left, y + top, *size, row["label"], row["image"])
                    )
        pixels = camera.photograph(canvas)
        writer.write(pixels if camera.dark else cv2.cvtColor(pixels, cv2.COLOR_GRAY2BGR))
    writer.release()
    return pl.DataFrame(truth, ["animal", "frame_number", *BOX, "label", "image"], orient="row")
