"""Flicker as warping error (after Lai et al. 2018): what changes between frames that motion does not explain."""

import cv2
import numpy as np

ROUND_TRIP = 1.0  # pixels by which the flow there and back may disagree before a point counts as occluded


def _grey(frame: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY)


class Flicker:
    """Takes its motion from one pair of frames, so that every version of the clip is judged by the same flow."""

    def __init__(self, before: np.ndarray, now: np.ndarray) -> None:
        dis = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
        back, forth = (dis.calc(_grey(a), _grey(b), None) for a, b in ((now, before), (before, now)))  # type: ignore[call-overload]
        self.origins = back + np.moveaxis(np.indices(now.shape[:2], np.float32)[::-1], 0, -1)
        in_view = ((self.origins >= 0) & (self.origins <= np.array(now.shape[1::-1]) - 1)).all(-1)
        self.followed = in_view & (np.linalg.norm(back + self._warp(forth), axis=-1) < ROUND_TRIP)

    def _warp(self, maps: np.ndarray) -> np.ndarray:
        return cv2.remap(maps, *cv2.split(self.origins), cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)  # type: ignore[call-overload]

    def __call__(self, before: np.ndarray, now: np.ndarray) -> dict[str, float]:
        """The score in 8-bit grey levels, or none if no point could be followed."""
        change = np.abs(_grey(now.astype(np.float32)) - self._warp(_grey(before.astype(np.float32))))
        return {"flicker": float(change[self.followed].mean())} if self.followed.any() else {}
