import numpy as np

from pi_mmdet.formats.boxes import enclosing_boxes


def test_the_enclosing_box_is_that_of_the_rotated_corners():
    random = np.random.default_rng(0)
    boxes, degrees = random.uniform(1, 500, (200, 4)), random.uniform(-360, 360, 200)
    for (x, y, w, h), angle, found in zip(boxes, degrees, enclosing_boxes(boxes, degrees), strict=True):
        offsets = np.array([w + h * 1j, w - h * 1j, -w + h * 1j, -w - h * 1j]) / 2
        corners = complex(x + w / 2, y + h / 2) + offsets * np.exp(1j * np.radians(angle))
        expected = [corners.real.min(), corners.imag.min(), np.ptp(corners.real), np.ptp(corners.imag)]
        np.testing.assert_allclose(found, expected, atol=1e-9)


def test_right_angles_and_missing_angles_are_exact():
    found = enclosing_boxes(np.array([[10.0, 20, 40, 100]] * 4), np.array([0, np.nan, 180, 90]))
    assert found.tolist() == [[10, 20, 40, 100]] * 3 + [[-20, 50, 100, 40]]
