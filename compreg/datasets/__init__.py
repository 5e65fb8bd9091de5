"""Small published data sets, and one simulation. Each credits its source."""

from compreg.datasets._forest import forest_cover, forest_stand
from compreg.datasets._published import (
    arctic_lake,
    food_expenditure,
    gasoline_yield,
    glacial_tills,
    household_expenditure,
    loss_aversion,
    rat_litters,
    river_water,
    rocky_shore,
    seed_loss,
    skye_lavas,
)

__all__ = [
    "arctic_lake",
    "food_expenditure",
    "forest_cover",
    "forest_stand",
    "gasoline_yield",
    "glacial_tills",
    "household_expenditure",
    "loss_aversion",
    "rat_litters",
    "river_water",
    "rocky_shore",
    "seed_loss",
    "skye_lavas",
]
