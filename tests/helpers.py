"""Made-up data whose right answers are known."""

import numpy as np
import pandas as pd
from PIL import Image
from scipy.sparse import csr_array

FRUIT = {"lemon": (110, 55), "lime": (70, 95), "orange": (190, 30)}
COLOURS = {"lemon": (235, 220, 50), "lime": (70, 170, 50), "orange": (240, 140, 30)}


def fruit_frame(n, seed, spread=1.0):
    """Far-apart classes, with a useless category, a useless flag and some blanks."""
    random = np.random.default_rng(seed)
    labels = np.resize(list(FRUIT), n)
    centres = np.array([FRUIT[label] for label in labels], float).reshape(n, 2)
    weight, hue = (centres + spread * random.normal(size=(n, 2)) * (8, 4)).round(2).T
    weight[5::23] = np.nan
    grower, ripe = random.choice(["Côte", "Müller", "Ñandú"], n), random.random(n) < 0.5
    return pd.DataFrame(
        {"weight_g": weight, "hue": hue, "grower": grower, "ripe": ripe, "label": labels}
    )


def draw_photos(n, seed, colours=COLOURS, side=32):
    """Coloured discs on a grey ground."""
    random, labels = np.random.default_rng(seed), np.resize(list(colours), n)
    images = random.integers(190, 200, (n, side, side, 3))
    rows, columns = np.ogrid[:side, :side]
    for image, label in zip(images, labels, strict=True):
        y, x, radius = side * random.uniform((0.4, 0.4, 0.25), (0.6, 0.6, 0.35))
        image[(rows - y) ** 2 + (columns - x) ** 2 < radius**2] = colours[label] + random.normal(
            0, 5, 3
        )
    return images.clip(0, 255).astype(np.uint8), labels


def save_photos(folder, images, labels):
    paths = [folder / label / f"{index}.png" for index, label in enumerate(labels)]
    for path, image in zip(paths, images, strict=True):
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(path)
    return paths


FAULTS = {
    "bruise": ("bruised", "dented", "soft spot"),
    "mould": ("mouldy", "spores", "white fuzz"),
    "pest": ("mites", "larvae", "bore holes"),
}
FILLERS = ("the", "crate", "from", "line", "seen", "after", "wash", "today", "pallet", "bay", "a")


def notes_frame(n, seed, faults=FAULTS, fillers=FILLERS, space=" "):
    """Notes in which one phrase gives the class."""
    random, labels, notes = np.random.default_rng(seed), np.resize(list(faults), n), []
    for label in labels:
        words = [*random.choice(fillers, 6), random.choice(faults[label])]
        notes.append(space.join(random.permutation(words)))
    return pd.DataFrame({"note": notes, "label": labels})


def shifts_frame(n, seed, start="2023-01-02", days=200):
    """In date order. The label is the shift, or the weekend, which only the time shows."""
    random = np.random.default_rng(seed)
    minutes = np.sort(random.integers(days * 24 * 60, size=n))
    logged = pd.Timestamp(start) + pd.to_timedelta(minutes, "min")
    labels = np.where(
        logged.day_of_week >= 5, "weekend", np.where(logged.hour < 12, "early", "late")
    )
    return pd.DataFrame({"logged": logged, "noise": random.normal(size=n), "label": labels})


def sparse_rows(n, seed, width=5000):
    """Twenty entries of noise, and three among the class's own ten columns."""
    random, labels = np.random.default_rng(seed), np.arange(n) % 3
    own = random.integers(10, size=(n, 3)) + 10 * labels[:, None]
    columns = np.hstack([own, random.integers(width, size=(n, 20))])
    places = np.arange(n).repeat(23), columns.ravel()
    return csr_array((random.uniform(1, 3, columns.size), places), (n, width)), labels


def tickets_frame(n, seed):
    """A time, a note, a code, a month's name and a number, of which the first three decide."""
    random, frame = np.random.default_rng(seed), shifts_frame(n, seed)
    notes, shop = notes_frame(n, seed), 1000 + 37 * random.integers(40, size=n)
    label = np.where(frame["label"] == "weekend", "closed", notes["label"])
    return frame.assign(
        note=notes["note"],
        shop_id=shop,
        due_month=random.choice(["January", "May", "July"], n),
        label=np.where(shop % 5 == 0, "chain", label),
    )
