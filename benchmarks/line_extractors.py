"""Line drawings of an 8-bit RGB image, dark on light, by the library's extractor and by others."""

import cv2
import numpy as np
from skimage import color, feature, filters

from muralinpaint.registry import build


def extract_line_art(image):
    return build("guides", "lines").oracle(image, None)


def extract_skimage_canny(image):
    return ~feature.canny(color.rgb2gray(image), sigma=1.0)


def extract_opencv_canny(image):
    return 255 - cv2.Canny(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), 50, 150)


def apply_adaptive_threshold(image):
    gray = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    return cv2.adaptiveThreshold(gray, 255, cv2.ADAPTIVE_THRESH_MEAN_C, cv2.THRESH_BINARY, 9, 8)


def extract_ridges(image):
    strength = filters.sato(color.rgb2gray(image), sigmas=[1, 2], mode="reflect")
    return strength < np.quantile(strength, 0.85)


EXTRACTORS = {
    "our line art": extract_line_art,
    "scikit-image Canny": extract_skimage_canny,
    "OpenCV Canny": extract_opencv_canny,
    "OpenCV adaptive threshold": apply_adaptive_threshold,
    "scikit-image Sato ridges": extract_ridges,
}
