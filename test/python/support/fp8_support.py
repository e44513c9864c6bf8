"""The 8-bit floats of each target's matrix instructions."""

import ml_dtypes

E4M3, E5M2 = OCP = ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2

FNUZ = ml_dtypes.float8_e4m3fnuz, ml_dtypes.float8_e5m2fnuz

NATIVE = {"sm_89": OCP, "sm_90": OCP, "gfx942": FNUZ, "gfx950": OCP}


def family_of(target):
    return NATIVE.get(target.removeprefix("sim:"), OCP)
