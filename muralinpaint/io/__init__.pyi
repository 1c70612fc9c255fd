from .colour import read_rgb8 as read_rgb8
from .colour import to_rgb as to_rgb
from .image_data import ImageData as ImageData
from .pictures import read_picture as read_picture
from .rasters import lazily as lazily
from .scaling import check_proportions as check_proportions
from .value_ranges import Levels as Levels
