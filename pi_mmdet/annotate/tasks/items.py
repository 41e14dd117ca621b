"""An item: one person's box, which labellers vote on."""

import msgspec

CORNERS = ("x1", "y1", "x2", "y2")
#: The attributes that an item keeps. They describe who was left out, and show which people are not independent.
CIRCUMSTANCES = ("occluded", "time_of_day", "video")


class Item(msgspec.Struct, frozen=True, omit_defaults=True):
    """A person to label: a box in an image, with `x2 = x1 + width`. `subset` is the name of its label file."""

    item: str
    image: str
    x1: float
    y1: float
    x2: float
    y2: float
    subset: str = ""
    occluded: str = ""
    time_of_day: str = ""
    video: str = ""

    @property
    def place(self) -> str:
        """The image and position, which identify this item in a message."""
        return f"{self.image} at ({self.x1:g}, {self.y1:g})"
