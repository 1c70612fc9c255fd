"""Other inpainters. Each takes an 8-bit RGB image and a boolean mask, and returns an image."""

import multiprocessing
from functools import cache, partial

import cv2
import numpy as np
from patchmatch import patch_match
from timing import measure_seconds

LAMA = "LaMa's network"


def inpaint_telea(image, mask):
    return cv2.inpaint(image, mask.astype(np.uint8), 3, cv2.INPAINT_TELEA)


def inpaint_navier_stokes(image, mask):
    return cv2.inpaint(image, mask.astype(np.uint8), 3, cv2.INPAINT_NS)


def inpaint_fsr(image, mask):
    bgr = np.ascontiguousarray(image[..., ::-1])
    filled = np.zeros_like(bgr)
    cv2.xphoto.inpaint(bgr, ~mask * np.uint8(255), filled, cv2.xphoto.INPAINT_FSR_FAST)
    return filled[..., ::-1]


def inpaint_patchmatch(image, mask):
    return patch_match.inpaint(image, mask.astype(np.uint8), patch_size=3)


def inpaint_biharmonic(image, mask):
    from skimage import restoration

    return restoration.inpaint_biharmonic(image, mask, channel_axis=-1)


@cache
def _build_lama():
    from spandrel.architectures.LaMa import LaMa

    return LaMa(in_nc=4).eval()


def run_lama_network(image, mask):
    """Has random weights, for timing only. Its Fourier transforms need float32 on a CPU."""
    import torch

    with torch.inference_mode():
        batch = torch.from_numpy(image / np.float32(255)).permute(2, 0, 1)[None]
        return _build_lama()(batch, torch.from_numpy(mask).float()[None, None])


PEERS = {
    "OpenCV Telea": inpaint_telea,
    "OpenCV Navier-Stokes": inpaint_navier_stokes,
    "OpenCV FSR, fast": inpaint_fsr,
    "PatchMatch": inpaint_patchmatch,
}
_TIMED_PEERS = {**PEERS, "biharmonic": inpaint_biharmonic, LAMA: run_lama_network}
_worker_calls = {}


def _prepare_call(name, path):
    """In the worker: loads the image and the mask, and warms the peer up on a small crop."""
    peer, (image, mask) = _TIMED_PEERS[name], np.load(path).values()
    peer(image[:64, :64].copy(), np.eye(64, dtype=bool))
    _worker_calls["next"] = partial(peer, image, mask)


def _measure_call():
    return measure_seconds(_worker_calls.pop("next"))


class PeerProcess:
    """Times peers in a worker process, because native code cannot be interrupted in this one."""

    def __init__(self, timeout):
        self.timeout, self._pool = timeout, None

    def measure_seconds(self, name, path):
        """Returns the time of a warm call on the arrays in an .npz file, or None on timeout."""
        self._pool = self._pool or multiprocessing.get_context("spawn").Pool(1)
        self._pool.apply(_prepare_call, (name, path))
        try:
            return self._pool.apply_async(_measure_call).get(self.timeout)
        except multiprocessing.TimeoutError:
            self.close()
            return None

    def close(self):
        if self._pool:
            self._pool.terminate()
            self._pool = None
