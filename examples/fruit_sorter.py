"""Train on class folders, then sort photos and OpenCV frames.

python fruit_sorter.py TRAINING_FOLDER NEW_PHOTOS
"""

import sys
from pathlib import Path

import cv2

import polytome

training, new = (sorted(Path(folder).rglob("*.jpg")) for folder in sys.argv[1:3])
model = polytome.ImageClassifier(random_state=0).fit(training, [p.parent.name for p in training])
model.save("fruit.polytome")

model = polytome.load("fruit.polytome")
for path, fruit, decision in zip(new, model.predict(new), model.decide(new), strict=True):
    print(path.name, fruit, decision)

# On the line, the frame comes from cv2.VideoCapture(0).read(). OpenCV's channels are BGR, and
# the model's are RGB: without the conversion an orange looks blue.
frame = cv2.imread(str(new[0]))
outputs = model.outputs([cv2.cvtColor(frame, cv2.COLOR_BGR2RGB)])
print("From an OpenCV frame:", model.classes_[outputs.probabilities.argmax()])
